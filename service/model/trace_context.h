// A place in a trace, as W3C's `traceparent` gives it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace threadmill::service {

struct TraceContext {
  // Nothing if it is malformed.
  static std::optional<TraceContext> Parse(std::string_view traceparent);
  // The first span of a new trace.
  static TraceContext NewRoot();

  TraceContext NewChild() const;
  std::string ToString() const;
  std::string TraceId() const;
  std::string SpanId() const;

  std::uint64_t trace_high = 0;
  std::uint64_t trace_low = 0;
  std::uint64_t span = 0;
  bool is_sampled = false;
};

}  // namespace threadmill::service
