// Posts to a collector, on a connection that it keeps.
#pragma once

#include <atomic>
#include <string>

#include <curl/curl.h>

#include "absl/status/status.h"
#include "service/base/fd.h"
#include "service/config/tracing.h"

namespace threadmill::service {

class CollectorClient {
 public:
  // A call is given up once `give_up_at` has passed. Both must outlive this.
  CollectorClient(const TracingConfig& config, const std::atomic<Deadline>& give_up_at);

  // UNAVAILABLE means that a later try may succeed.
  absl::Status Post(const std::string& body);

 private:
  Owned<curl_slist, curl_slist_free_all> headers_;
  Owned<CURL, curl_easy_cleanup> request_;
};

}  // namespace threadmill::service
