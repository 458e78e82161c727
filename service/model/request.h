// What a client asks for.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "service/base/spool.h"
#include "service/model/lineage.h"
#include "service/model/trace_context.h"
#include "threadmill/duration.h"

namespace threadmill::service {

using StringMap = std::map<std::string, std::string>;

inline constexpr const char* kJsonType = "application/json";

// A payload that is too large to hold in memory.
struct PayloadFile {
  std::shared_ptr<SpoolFile> file;
  std::string digest = {};  // Its `QuickDigest`, if the request has a `request_id`.
};

// No tick of `schedule` up to `time` is due any more.
struct SettledTick {
  std::string schedule;
  std::string times;  // The text of its timetable.
  absl::Time time;
};

// Where a task came from. Most have none of this, and a million may be queued.
struct Origin {
  std::string rerun_of = {};
  std::optional<TraceContext> trace = {};  // The parent of the task's spans.
  // What a local task's journal settles in the commit that stores the task.
  std::string follow_up_of = {};
  std::optional<SettledTick> tick = {};
  Lineage lineage = {};
};

// The fields of `SubmitRequest`. No duration is negative, and zero means none.
struct Request {
  static constexpr std::size_t kMaxIdSize = 256;  // Of `request_id`, `key` or `content_type`.

  // What it counts for against `limits.pending_size`.
  std::int64_t size() const {
    std::size_t bytes = payload.size() + request_id.size() + key.size();
    for (const auto& [name, value] : params) bytes += name.size() + value.size();
    return static_cast<std::int64_t>(bytes);
  }

  // The named client whose task it is, or empty for the operator's own.
  const std::string& client() const {
    static const std::string kNone;
    return key_is_client ? key : kNone;
  }
  // A named client's name is also the key, so call this after `key` is set. An empty name leaves
  // the key as it is.
  void SetClient(const std::string& name) {
    key_is_client = !name.empty();
    if (key_is_client) key = name;
  }

  std::optional<TraceContext> trace() const { return origin ? origin->trace : std::nullopt; }
  void SetTrace(const std::optional<TraceContext>& parent) {
    if (parent) ChangeOrigin().trace = parent;
  }
  const Lineage& lineage() const;
  void SetLineage(Lineage lineage);
  // Gives it an `origin` of its own, as a copy of the one that it shares.
  Origin& ChangeOrigin();

  // The payload as its submitter gave it, without the parts that `Lineage` describes.
  std::string_view own_payload() const {
    return std::string_view(payload).substr(lineage().plan_size + lineage().results_size);
  }
  std::string_view plan() const { return std::string_view(payload).substr(0, lineage().plan_size); }
  // Puts an encoded `ForkPlan` in place of any that it has. It then needs no `payload_file`.
  void SetPlan(std::string_view encoded);

  std::string handler = {};
  std::string payload = {};
  StringMap params = {};
  std::string request_id = {};
  std::string key = {};
  std::string content_type = {};
  Duration timeout = {};
  Duration queue_timeout = {};
  int priority = 0;
  bool wait = false;
  bool cancel_on_leave = false;
  bool streamed = false;       // It came through Run, so its output may go to the spool.
  bool key_is_client = false;  // A second string would make each queued task larger.
  Duration delay = {};
  std::shared_ptr<const PayloadFile> payload_file = {};  // In place of `payload`.
  std::shared_ptr<const Origin> origin = {};
};

// Checks its `request_id`, `key` and `content_type`. The error names the field.
absl::Status CheckNames(const Request& request);

// A stored string is its length and then its bytes. PostgreSQL stores these forms, so they never
// change.
void AppendString(std::string& bytes, std::string_view text);
std::string TakeString(std::string_view& bytes);
std::string EncodeParams(const StringMap& params);
StringMap DecodeParams(std::string_view bytes);
// For an event loop, which hashes whole payloads. The journal stores it, so it never changes.
std::string QuickDigest(std::string_view bytes);
// The same, for a file. It blocks.
absl::StatusOr<std::string> QuickDigestOf(const SpoolFile& file);

// Equal for a request and its repeat, which may differ only in `wait`, `cancel_on_leave` and
// `content_type`.
std::string Fingerprint(const Request& request, std::string (*digest)(std::string_view bytes));

}  // namespace threadmill::service
