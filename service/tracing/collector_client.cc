#include "service/tracing/collector_client.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "service/base/text.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

constexpr std::size_t kLargestCollectorAnswer = 4 * kMiB;
constexpr std::chrono::seconds kLongestCollectorPause = std::chrono::hours(1);

std::size_t KeepAnswer(char* bytes, std::size_t /*one*/, std::size_t size, void* answer) {
  std::string& kept = *static_cast<std::string*>(answer);
  if (kept.size() + size > kLargestCollectorAnswer) return CURL_WRITEFUNC_ERROR;
  kept.append(bytes, size);
  return size;
}

int IsPast(void* deadline, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
           curl_off_t /*sent*/) {
  return Clock::now() >= static_cast<const std::atomic<Deadline>*>(deadline)->load() ? 1 : 0;
}

}  // namespace

CollectorClient::CollectorClient(const TracingConfig& config,
                                 const std::atomic<Deadline>& give_up_at)
    : encoding_(config.encoding), request_(curl_easy_init()) {
  const auto add = [this](const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  };
  for (const auto& [name, value] : config.headers) add(absl::StrCat(name, ": ", value));
  add(encoding_ == OtlpEncoding::kJson ? "Content-Type: application/json"
                                       : "Content-Type: application/x-protobuf");
  if (config.uses_gzip) add("Content-Encoding: gzip");
  add("Expect:");
  CURL* const request = request_.get();
  curl_easy_setopt(request, CURLOPT_URL, config.url.c_str());
  curl_easy_setopt(request, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(request, CURLOPT_USERAGENT,
                   absl::StrCat("threadmill/", kVersion, " OTLP-Exporter-Cpp").c_str());
  curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(request, CURLOPT_PROXY, "");
  curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, static_cast<long>(config.timeout.count()));
  curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, &KeepAnswer);
  curl_easy_setopt(request, CURLOPT_WRITEDATA, &answer_);
  curl_easy_setopt(request, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(request, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(request, CURLOPT_XFERINFOFUNCTION, &IsPast);
  curl_easy_setopt(request, CURLOPT_XFERINFODATA, &give_up_at);
  const auto set_file = [request](CURLoption option, const std::string& path) {
    if (!path.empty()) curl_easy_setopt(request, option, path.c_str());
  };
  set_file(CURLOPT_CAINFO, config.ca_file);
  set_file(CURLOPT_SSLCERT, config.client_cert_file);
  set_file(CURLOPT_SSLKEY, config.client_key_file);
}

ExportResult CollectorClient::Export(const std::string& body) {
  CURL* const request = request_.get();
  answer_.clear();
  curl_easy_setopt(request, CURLOPT_POSTFIELDS, body.data());
  curl_easy_setopt(request, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  const CURLcode error = curl_easy_perform(request);
  if (error == CURLE_WRITE_ERROR) return {.error = "its answer is larger than 4 MiB"};
  if (error != CURLE_OK)
    return {.is_retryable = true,
            .error = error_[0] != 0 ? error_.data() : curl_easy_strerror(error)};
  long status = 0;
  curl_easy_getinfo(request, CURLINFO_RESPONSE_CODE, &status);
  ExportResult result = DecodeExportResponse(static_cast<int>(status), answer_, encoding_);
  if (result.is_retryable) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(request, CURLINFO_RETRY_AFTER, &seconds);
    result.retry_after = std::clamp(std::chrono::seconds(seconds), {}, kLongestCollectorPause);
  }
  return result;
}

}  // namespace threadmill::service
