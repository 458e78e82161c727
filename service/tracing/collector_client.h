// Posts to a collector, on a connection that it keeps.
#pragma once

#include <array>
#include <atomic>
#include <string>

#include <curl/curl.h>

#include "service/base/fd.h"
#include "service/config/config.h"
#include "service/tracing/otlp.h"

namespace threadmill::service {

class CollectorClient {
 public:
  // A call is given up once `give_up_at` has passed. Both must outlive this.
  CollectorClient(const TracingConfig& config, const std::atomic<Deadline>& give_up_at);
  CollectorClient(const CollectorClient&) = delete;
  CollectorClient& operator=(const CollectorClient&) = delete;

  // Makes one call. `body` is from `EncodeExportRequest`.
  ExportResult Export(const std::string& body);

 private:
  const OtlpEncoding encoding_;
  std::string answer_;
  std::array<char, CURL_ERROR_SIZE> error_ = {};
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<CURL, curl_easy_cleanup> request_;
};

}  // namespace threadmill::service
