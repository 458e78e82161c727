#include "service/tracing/collector_client.h"

#include "absl/strings/str_cat.h"

namespace threadmill::service {
namespace {

std::size_t DropAnswer(char* /*bytes*/, std::size_t /*one*/, std::size_t size, void* /*unused*/) {
  return size;
}

int IsPast(void* deadline, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
           curl_off_t /*sent*/) {
  return Clock::now() >= static_cast<const std::atomic<Deadline>*>(deadline)->load() ? 1 : 0;
}

}  // namespace

CollectorClient::CollectorClient(const TracingConfig& config,
                                 const std::atomic<Deadline>& give_up_at)
    : request_(curl_easy_init()) {
  const auto add = [this](const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  };
  for (const auto& [name, value] : config.headers) add(absl::StrCat(name, ": ", value));
  add("Content-Type: application/json");
  add("Expect:");
  CURL* const request = request_.get();
  curl_easy_setopt(request, CURLOPT_URL, config.url.c_str());
  curl_easy_setopt(request, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(request, CURLOPT_PROXY, "");
  curl_easy_setopt(request, CURLOPT_TIMEOUT_MS, static_cast<long>(config.timeout.count()));
  curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, &DropAnswer);
  curl_easy_setopt(request, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(request, CURLOPT_XFERINFOFUNCTION, &IsPast);
  curl_easy_setopt(request, CURLOPT_XFERINFODATA, &give_up_at);
  if (!config.ca_file.empty()) curl_easy_setopt(request, CURLOPT_CAINFO, config.ca_file.c_str());
}

absl::Status CollectorClient::Post(const std::string& body) {
  curl_easy_setopt(request_.get(), CURLOPT_POSTFIELDS, body.c_str());
  if (const CURLcode error = curl_easy_perform(request_.get()); error != CURLE_OK)
    return absl::UnavailableError(curl_easy_strerror(error));
  long status = 0;
  curl_easy_getinfo(request_.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) return absl::OkStatus();
  const bool may_pass = status == 429 || (status >= 502 && status <= 504);
  return {may_pass ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown,
          absl::StrCat("it answered ", status)};
}

}  // namespace threadmill::service
