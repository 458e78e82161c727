#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <utility>

#include <curl/curl.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "service/base/poll.h"
#include "service/base/text.h"
#include "service/config/params.h"
#include "service/handlers/handler.h"
#include "service/handlers/kinds.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// Idle connections that a thread keeps, to as many backends.
constexpr long kConnectionsPerThread = 16;

// A backend's host counts as gone once it has acknowledged nothing for this long.
constexpr int kSilenceMilliseconds = 45'000;
constexpr long kProbeSeconds = 10;

// How often a stopped call asks whether it still has a reason to wait.
constexpr std::chrono::milliseconds kShutdownCheckInterval(100);

int LimitSilence(void* /*context*/, curl_socket_t fd, curlsocktype /*purpose*/) {
  setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &kSilenceMilliseconds, sizeof(int));
  return CURL_SOCKOPT_OK;
}

// libcurl sends a request again if a reused connection closes without an answer, although the
// backend may have acted on it. This lets the first through.
int SendOnce(void* sent, char* /*address*/, char* /*local*/, int /*port*/, int /*local_port*/) {
  return std::exchange(*static_cast<bool*>(sent), true) ? CURL_PREREQFUNC_ABORT
                                                        : CURL_PREREQFUNC_OK;
}

bool IsSuccess(long status) { return status >= 200 && status < 300; }

long StatusOf(CURL* request) {
  long status = 0;
  curl_easy_getinfo(request, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

// The body of a success is the output. Any other explains the failure, and so is the log.
struct Body {
  static std::size_t Receive(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    Body& body = *static_cast<Body*>(context);
    if (IsSuccess(StatusOf(body.request))) {
      body.overflow = body.attempt.Write({data, size});
      return body.overflow ? 0 : size;
    }
    body.attempt.output.AppendLog({data, size});
    body.logged += static_cast<std::int64_t>(size);
    return body.logged > body.attempt.limits.output_size ? 0 : size;
  }

  // libcurl takes a connection that closes among the headers for an answer with no body.
  static std::size_t ReceiveHeader(char* data, std::size_t /*one*/, std::size_t size,
                                   void* context) {
    Body& body = *static_cast<Body*>(context);
    const std::string_view line(data, size);
    body.begun |= (line == "\r\n" || line == "\n") && StatusOf(body.request) >= 200;
    return size;
  }

  CURL* request;
  const Attempt& attempt;
  bool begun = false;
  std::int64_t logged = 0;
  std::optional<Failure> overflow = {};
};

// As Standard Webhooks has it.
std::string Sign(const std::string& key, const std::string& id, const std::string& time,
                 std::string_view body) {
  const std::string text = absl::StrCat(id, ".", time, ".").append(body);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), nullptr);
  return "v1," + absl::Base64Escape({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

using HeaderList = Owned<curl_slist, curl_slist_free_all>;

HeaderList ListHeaders(const HttpConfig& call, const Attempt& attempt) {
  const StringMap& headers = call.headers;
  HeaderList list;
  const auto add = [&list](const std::string& line) {
    list.reset(curl_slist_append(list.release(), line.c_str()));
  };
  const auto add_default = [&](const char* name, const std::string& value) {
    const auto is_it = [name](const auto& own) { return absl::EqualsIgnoreCase(own.first, name); };
    if (std::ranges::none_of(headers, is_it)) add(absl::StrCat(name, ": ", value));
  };
  for (const auto& [name, value] : headers) {
    add(value.empty() ? name + ";" : absl::StrCat(name, ": ", value));
  }
  if (!call.signing_key.empty()) {
    const std::string time = std::to_string(absl::ToUnixSeconds(attempt.clock.WallTime()));
    add("webhook-id: " + attempt.task_id);
    add("webhook-timestamp: " + time);
    add("webhook-signature: " + Sign(call.signing_key, attempt.task_id, time, attempt.payload));
  }
  std::string type(attempt.content_type.empty() ? "application/octet-stream"
                                                : attempt.content_type);
  if (!call.signing_key.empty()) type = kJsonType;  // The signature does not cover the type.
  add_default("Content-Type", type);
  add_default("Idempotency-Key", attempt.task_id);
  add_default("Threadmill-Task-Id", attempt.task_id);
  add_default("Threadmill-Attempt", std::to_string(attempt.number));
  if (!attempt.client.empty()) add_default("Threadmill-Client", std::string(attempt.client));
  if (!attempt.traceparent.empty()) add_default("traceparent", std::string(attempt.traceparent));
  add_default("Accept-Encoding", "");  // Decode what comes, but ask for nothing.
  add("Expect:");  // Or libcurl would wait a second for leave to send a large body.
  return list;
}

std::string HeaderOf(CURL* request, const char* name) {
  curl_header* header = nullptr;
  const bool found = curl_easy_header(request, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
  return found ? header->value : "";
}

// A date is compared with the answer's own `Date`, if it has one, so that no clocks need agree.
Duration ReadRetryAfter(CURL* request, const ServiceClock& clock) {
  constexpr double kLongestSeconds = 3600;
  const std::string text = HeaderOf(request, "Retry-After");
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds)) {
    const time_t sent = curl_getdate(HeaderOf(request, "Date").c_str(), nullptr);
    const time_t now = sent < 0 ? absl::ToTimeT(clock.WallTime()) : sent;
    seconds = static_cast<double>(curl_getdate(text.c_str(), nullptr) - now);
  }
  return seconds > 0 ? std::chrono::duration<double>(std::min(seconds, kLongestSeconds))
                     : std::chrono::duration<double>();
}

std::size_t ReadPayloadFile(char* data, std::size_t /*one*/, std::size_t size, void* file) {
  const ssize_t count = read(static_cast<Fd*>(file)->get(), data, size);
  return count < 0 ? CURL_READFUNC_ABORT : count;
}

// libcurl keeps connections in the multi handle, so each thread has its own.
CURLM* ThreadConnections() {
  thread_local const Owned<CURLM, curl_multi_cleanup> kMulti(curl_multi_init());
  curl_multi_setopt(kMulti.get(), CURLMOPT_MAXCONNECTS, kConnectionsPerThread);
  return kMulti.get();
}

// Returns nothing if the request was stopped and then cut. A stopped request is kept for its grace
// period, so that the backend gets no other in its place; but only while another may follow it.
std::optional<CURLcode> Perform(CURL* request, const Attempt& attempt) {
  CURLM* multi = ThreadConnections();
  if (curl_multi_add_handle(multi, request) != CURLM_OK) return CURLE_FAILED_INIT;
  const absl::Cleanup remove = [&] { curl_multi_remove_handle(multi, request); };
  const std::stop_callback on_stop(attempt.stop, [multi] { curl_multi_wakeup(multi); });
  for (GracePeriod grace(attempt); !grace.over();) {
    int count = 0;
    if (curl_multi_perform(multi, &count) != CURLM_OK) return CURLE_FAILED_INIT;
    if (const CURLMsg* done = curl_multi_info_read(multi, &count)) return done->data.result;
    grace.Begin();
    if (grace.begun() && !attempt.may_be_followed()) break;
    const Deadline next_look =
        grace.begun() ? std::min(grace.block_until(), After(kShutdownCheckInterval)) : kNever;
    curl_multi_poll(multi, nullptr, 0, MillisecondsUntil(next_look), nullptr);
  }
  return std::nullopt;
}

class HttpHandler final : public Handler {
 public:
  explicit HttpHandler(HttpConfig config) : config_(std::move(config)) {}

  absl::Status Check(std::string_view payload, const StringMap& params) const override {
    if (config_.method == "HEAD" && !payload.empty()) {
      return InvalidPayload("must be empty, since a HEAD request has no body");
    }
    return params.empty() ? absl::OkStatus() : Params::Expand(config_, params).status();
  }

  AttemptResult Run(const Attempt& attempt) override {
    attempt.on_start();
    const absl::StatusOr<HttpConfig> call = Params::Expand(config_, attempt.params);
    if (!call.ok()) return StartFailed(call.status());
    const HeaderList headers = ListHeaders(*call, attempt);

    std::array<char, CURL_ERROR_SIZE> detail = {};
    const Owned<CURL, curl_easy_cleanup> request(curl_easy_init());
    Body body = {request.get(), attempt};
    absl::StatusOr<Fd> file = attempt.payload_file ? attempt.payload_file->Reopen() : Fd();
    if (!file.ok()) return StartFailed(file.status());
    Configure(request.get());
    SetBody(request.get(), attempt, *file);
    curl_easy_setopt(request.get(), CURLOPT_URL, call->url.c_str());
    curl_easy_setopt(request.get(), CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(request.get(), CURLOPT_ERRORBUFFER, detail.data());
    curl_easy_setopt(request.get(), CURLOPT_WRITEFUNCTION, &Body::Receive);
    curl_easy_setopt(request.get(), CURLOPT_WRITEDATA, &body);
    curl_easy_setopt(request.get(), CURLOPT_HEADERFUNCTION, &Body::ReceiveHeader);
    curl_easy_setopt(request.get(), CURLOPT_HEADERDATA, &body);

    bool sent = false;
    if (config_.method != "GET" && config_.method != "HEAD") {
      curl_easy_setopt(request.get(), CURLOPT_PREREQFUNCTION, &SendOnce);
      curl_easy_setopt(request.get(), CURLOPT_PREREQDATA, &sent);
    }
    const std::optional<CURLcode> result = Perform(request.get(), attempt);
    if (!result) return Stopped();
    if (*result == CURLE_ABORTED_BY_CALLBACK) {
      return Failed(
          {FailureReason::kHttpError,
           "the backend closed the connection without answering; it may have got the call"});
    }
    const long status = StatusOf(request.get());
    if (status >= 300) {
      return Failed({.reason = FailureReason::kHttpStatus,
                     .message = absl::StrCat("the backend answered with status ", status),
                     .code = static_cast<int>(status),
                     .retryable = IsRetryableStatus(status),
                     .retry_after = ReadRetryAfter(request.get(), attempt.clock)});
    }
    if (body.overflow) return Failed(*body.overflow);
    if (*result != CURLE_OK || !IsSuccess(status)) {
      return Failed({FailureReason::kHttpError,
                     detail[0] != 0 ? detail.data() : curl_easy_strerror(*result)});
    }
    if (!body.begun) {
      return Failed({FailureReason::kHttpError, "the answer ended among its headers"});
    }
    return {};
  }

  // A signature covers the whole body, and goes before it.
  bool takes_files() const override {
    return config_.method != "HEAD" && config_.signing_key.empty();
  }

 private:
  void Configure(CURL* request) const {
    curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(request, CURLOPT_QUICK_EXIT, 1L);  // Do not wait for a name look-up to end.
    curl_easy_setopt(request, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(request, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(request, CURLOPT_TCP_KEEPIDLE, kProbeSeconds);
    curl_easy_setopt(request, CURLOPT_TCP_KEEPINTVL, kProbeSeconds / 2);
    curl_easy_setopt(request, CURLOPT_SOCKOPTFUNCTION, &LimitSilence);
    curl_easy_setopt(request, CURLOPT_PROXY, "");  // The URL is the one that gets the call.
    curl_easy_setopt(request, CURLOPT_USERAGENT, absl::StrCat("threadmill/", kVersion).c_str());
    curl_easy_setopt(request, CURLOPT_CUSTOMREQUEST, config_.method.c_str());
    if (!config_.ca_file.empty()) {
      curl_easy_setopt(request, CURLOPT_CAINFO, config_.ca_file.c_str());
      curl_easy_setopt(request, CURLOPT_CAPATH, nullptr);
      curl_easy_setopt(request, CURLOPT_CA_CACHE_TIMEOUT, 0L);  // The file may be rotated.
    }
  }

  void SetBody(CURL* request, const Attempt& attempt, Fd& file) const {
    const std::string_view payload = attempt.payload;
    if (config_.method == "HEAD") {
      curl_easy_setopt(request, CURLOPT_NOBODY, 1L);
    } else if (file) {
      curl_easy_setopt(request, CURLOPT_POST, 1L);
      curl_easy_setopt(request, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(attempt.payload_file->size()));
      curl_easy_setopt(request, CURLOPT_READFUNCTION, &ReadPayloadFile);
      curl_easy_setopt(request, CURLOPT_READDATA, &file);
    } else if (config_.method != "GET" || !payload.empty()) {
      curl_easy_setopt(request, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(payload.size()));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is set above.
      curl_easy_setopt(request, CURLOPT_POSTFIELDS, payload.empty() ? "" : payload.data());
    }
  }

  const HttpConfig config_;
};

}  // namespace

std::unique_ptr<Handler> MakeHttpHandler(HttpConfig config) {
  [[maybe_unused]] static const CURLcode kInitialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return std::make_unique<HttpHandler>(std::move(config));
}

}  // namespace threadmill::service
