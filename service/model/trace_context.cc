#include "service/model/trace_context.h"

#include <random>

#include <re2/re2.h>

#include "absl/strings/str_cat.h"

namespace threadmill::service {
namespace {

std::uint64_t RandomTraceWord() {
  thread_local std::mt19937_64 engine = [] {
    std::random_device device;
    std::seed_seq seed = {device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return std::uniform_int_distribution<std::uint64_t>(1)(engine);
}

}  // namespace

// A later version may add fields.
std::optional<TraceContext> TraceContext::Parse(std::string_view traceparent) {
  if (traceparent.empty()) return std::nullopt;
  static const RE2 kShape(
      "([0-9a-f]{2})-([0-9a-f]{16})([0-9a-f]{16})-([0-9a-f]{16})-([0-9a-f]{2})(-[^,]*)?");
  TraceContext context;
  std::string version;
  int flags = 0;
  std::string rest;
  const bool is_valid = RE2::FullMatch({traceparent.data(), traceparent.size()}, kShape, &version,
                                       RE2::Hex(&context.trace_high), RE2::Hex(&context.trace_low),
                                       RE2::Hex(&context.span), RE2::Hex(&flags), &rest) &&
                        version != "ff" && (version != "00" || rest.empty()) &&
                        (context.trace_high | context.trace_low) != 0 && context.span != 0;
  context.is_sampled = flags % 2 == 1;
  return is_valid ? std::optional(context) : std::nullopt;
}

TraceContext TraceContext::NewRoot() {
  return {RandomTraceWord(), RandomTraceWord(), RandomTraceWord()};
}

TraceContext TraceContext::NewChild() const {
  return {trace_high, trace_low, RandomTraceWord(), is_sampled};
}

std::string TraceContext::ToString() const {
  return absl::StrCat("00-", TraceId(), "-", SpanId(), is_sampled ? "-01" : "-00");
}

std::string TraceContext::TraceId() const {
  return absl::StrCat(absl::Hex(trace_high, absl::kZeroPad16),
                      absl::Hex(trace_low, absl::kZeroPad16));
}

std::string TraceContext::SpanId() const { return absl::StrCat(absl::Hex(span, absl::kZeroPad16)); }

}  // namespace threadmill::service
