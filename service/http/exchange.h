// One HTTP request and its response, apart from the connection that carries them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "service/api/api.h"
#include "service/api/transport.h"

namespace threadmill::service {

struct HttpRequest {
  // Empty if it has none. `name` is in lower case.
  const std::string& Header(std::string_view name) const {
    static const std::string kNone;
    const auto found = headers.find(name);
    return found == headers.end() ? kNone : found->second;
  }

  std::string method;
  std::string path;  // These two are still percent-encoded.
  std::string query;
  std::map<std::string, std::string, std::less<>> headers;  // Repeats are joined by commas.
  std::int64_t content_length = 0;                          // 0 if it is not known.
};

// What answers a request. None of these is called inside a method of its `Exchange`.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void Start() = 0;
  // After `ReadBody`. An empty piece is the end.
  virtual void OnBody(std::string piece) = 0;
  // All that was written has been sent, and more may be.
  virtual void OnSent() = 0;
  // The response has been sent, or never will be. Nothing follows.
  virtual void OnGone() = 0;
  // After `WakeAfter`, to within a second.
  virtual void OnTimer() {}
};

// For its loop's thread alone. It keeps its `Responder` until the response has been sent.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual Api& api() const = 0;
  virtual EventLoop& loop() const = 0;
  virtual const HttpRequest& request() const = 0;

  // Asks for the next piece. The first call answers `Expect: 100-continue`.
  virtual void ReadBody() = 0;
  // In place of any earlier time.
  virtual void WakeAfter(Duration span) = 0;
  // Names the request in the metrics. It must last for ever.
  virtual void SetRoute(std::string_view route) = 0;

  // The connection holds a named client's permit until its next request. With null, it is closed
  // after the response.
  virtual void Keep(ClientPermits::Permit permit) = 0;

  // `value` holds no line break.
  virtual void AddHeader(const char* name, std::string_view value) = 0;
  // The head goes out with the first `Write`. With no `length`, the body is sent in chunks.
  virtual void Begin(int status, std::optional<std::int64_t> length) = 0;
  virtual bool has_begun() const = 0;
  virtual void Write(std::string_view bytes, bool is_last) = 0;
  // Closes the connection, which tells the client that a response is incomplete.
  virtual void Cut() = 0;

  void Respond(int status, const char* content_type, std::string_view body) {
    if (content_type != nullptr) AddHeader("Content-Type", content_type);
    Begin(status, body.size());
    Write(body, /*is_last=*/true);
  }
};

}  // namespace threadmill::service
