// The server's settings, validated and with every default filled in.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "service/base/units.h"
#include "service/config/access.h"
#include "service/config/declaration.h"
#include "service/config/sandbox/sandbox_config.h"
#include "service/model/limits.h"
#include "service/model/outcome.h"
#include "service/model/pool_settings.h"
#include "service/model/request.h"
#include "service/model/timetable.h"

namespace threadmill::service {

inline constexpr const char* kDefaultName = "default";
inline constexpr const char* kDefaultAddress = "127.0.0.1:50051";

struct PostgresConfig {
  std::string url = {};  // A secret.
  Duration lease = std::chrono::seconds(30);
  bool operator==(const PostgresConfig&) const = default;
};

enum class OtlpEncoding : std::uint8_t { kJson, kProtobuf };

// Where spans go, and which.
struct TracingConfig {
  bool operator==(const TracingConfig&) const = default;

  std::string url = {};    // With its path. Empty is no tracing.
  StringMap headers = {};  // They may hold secrets.
  OtlpEncoding encoding = OtlpEncoding::kJson;
  bool uses_gzip = false;
  std::string ca_file = {};
  std::string client_cert_file = {};
  std::string client_key_file = {};
  StringMap resource = {{"service.name", "threadmill"}};
  double sample_ratio = 1;
  bool follows_caller = true;  // Whether a caller's sampling flag prevails over that.
  std::chrono::milliseconds timeout{10'000};  // For one call. 0 is none.
  std::chrono::milliseconds delay{1000};      // Between batches that are not full.
  std::int64_t queue_size = 8192;
  std::int64_t batch_size = 512;
};

struct ParamConfig {
  std::string pattern = "(?s).*";
  std::optional<std::string> default_value = {};
  bool allow_leading_dash = false;
  bool operator==(const ParamConfig&) const = default;
};

using ParamConfigs = std::map<std::string, ParamConfig>;

struct RetryConfig {
  int max_attempts = 1;
  Duration initial_backoff = std::chrono::seconds(1);
  Duration max_backoff = std::chrono::minutes(1);
  std::vector<int> codes = {};
};

struct BreakerConfig {
  int failures = 0;  // 0 is no breaker.
  Duration probe_every = std::chrono::seconds(10);
};

struct ProgramConfig {
  std::string path = {};                    // Absolute.
  std::vector<std::string> arguments = {};  // The first is the program's name as it was written.
  StringMap environment = {};               // All of it. It may hold secrets.
  std::string working_dir = {};
  std::int64_t memory_limit = 0;  // 0 is none.
  std::optional<SandboxConfig> sandbox = {};
  bool operator==(const ProgramConfig&) const = default;
};

struct CommandConfig {
  ProgramConfig program = {};
  std::string input_file = {};
  std::string output_file = {};
  std::string progress_pattern = {};

  // Whether it runs in a folder of its own.
  bool has_files() const { return !input_file.empty() || !output_file.empty(); }
  bool operator==(const CommandConfig&) const = default;
};

struct WorkerConfig {
  ProgramConfig program = {};
  Duration start_timeout = std::chrono::seconds(60);
  std::vector<std::string> code_paths = {};  // `ResolveCode` of the program, when it was read.
  int surge = 1;
  std::int64_t max_tasks = 0;   // 0 is no limit.
  std::int64_t max_memory = 0;  // The same.
  int batch_size = 0;           // 0 is no batches.
  Duration batch_wait = {};
  int concurrency = 1;
  bool is_app = false;

  // The most tasks that one worker holds.
  int width() const { return std::max(batch_size, concurrency); }
  // Whether its lines must say which task they are for.
  bool needs_ids() const { return batch_size > 0 || concurrency > 1 || is_app; }
  bool operator==(const WorkerConfig&) const = default;
};

// An app whose workers dial the server, or one of its functions.
struct RemoteConfig {
  Duration lease = std::chrono::seconds(30);
  int batch_size = 0;  // These three are a function's. 0 is no batches.
  Duration batch_wait = {};
  bool takes_files = false;
  // On a server that has tokens, the handlers outside the app that its workers' forks may name.
  std::set<std::string> forks_to = {};
  bool operator==(const RemoteConfig&) const = default;
};

// Each handler's output is the next one's payload.
struct StepsConfig {
  std::vector<std::string> handlers = {};
  bool operator==(const StepsConfig&) const = default;
};

struct HttpConfig {
  std::string url = {};
  std::string method = "POST";
  StringMap headers = {};  // They may hold secrets.
  std::string ca_file = {};
  std::string signing_key = {};  // A secret. Empty is none.
  bool operator==(const HttpConfig&) const = default;
};

inline bool IsRetryableStatus(long http_status) {
  return http_status / 100 != 4 || http_status == 408 || http_status == 429;
}

enum class Builtin : std::uint8_t { kEcho, kSleep };

struct FollowUpConfig {
  std::string handler = {};  // Empty is none.
  std::set<TaskState> states = {};
};

struct ScheduleConfig {
  Timetable times;
  Request request;
  bool allows_overlap = false;
};

// What an app says of one of its functions. The schemas are JSON, or empty.
struct FunctionConfig {
  std::string app = {};
  std::string description = {};
  std::string input_schema = {};
  std::string output_schema = {};
};

struct HandlerConfig {
  std::variant<Builtin, CommandConfig, WorkerConfig, HttpConfig, RemoteConfig, StepsConfig> kind =
      Builtin::kEcho;
  std::string pool = kDefaultName;
  ParamConfigs params = {};
  Duration timeout = {};  // 0 is none.
  Duration kill_grace = std::chrono::seconds(2);
  RetryConfig retry = {};
  // Whether an attempt that a crash, a lost lease or a forced stop cut short is made again without
  // counting.
  bool redeliver = false;
  // Whether an attempt is made again, without counting, if its worker died with several.
  bool retry_neighbours = true;
  BreakerConfig breaker = {};
  FollowUpConfig on_end = {};
  std::string content_type = "application/octet-stream";  // Of its output, over HTTP.
  // If it is set, `kind` is a copy of the app's, with the function's own batch settings.
  std::optional<FunctionConfig> function = {};

  bool is_worker() const { return std::holds_alternative<WorkerConfig>(kind); }
  bool is_remote() const { return std::holds_alternative<RemoteConfig>(kind); }
  bool may_fork() const {
    return is_worker() || is_remote() || std::holds_alternative<StepsConfig>(kind);
  }
  bool runs_programs() const { return program() != nullptr; }
  // Null unless it is a command or a local worker.
  const ProgramConfig* program() const {
    if (const auto* worker = std::get_if<WorkerConfig>(&kind)) return &worker->program;
    const auto* const command = std::get_if<CommandConfig>(&kind);
    return command != nullptr ? &command->program : nullptr;
  }
  ProgramConfig* program() { return const_cast<ProgramConfig*>(std::as_const(*this).program()); }
};

struct Config {
  // The name of that pool's app or worker handler, or empty.
  std::string WorkerOf(const std::string& pool) const {
    for (const auto* section : {&apps, &handlers}) {
      for (const auto& [name, handler] : *section) {
        if (handler.pool == pool && handler.is_worker()) return name;
      }
    }
    return "";
  }

  std::string listen = kDefaultAddress;
  std::string metrics_listen = "127.0.0.1:9464";
  std::string http_listen = {};             // Empty is off.
  std::set<std::string> http_origins = {};  // These two are in lower case.
  std::set<std::string> http_hosts = {};
  Duration http_idle_timeout = std::chrono::seconds(75);  // 0 is none.
  Duration drain_timeout = std::chrono::seconds(25);
  Duration max_connection_age = {};  // 0 is none.
  Duration max_connection_age_grace = std::chrono::hours(24);
  bool log_tasks = false;
  TlsConfig tls = {};
  AuthConfig auth = {};
  std::string spool_dir = "/tmp";
  std::string data_dir = {};  // Absolute. Empty keeps everything in memory.
  Limits limits = {};
  Retention retention = {};
  std::optional<PostgresConfig> postgres = {};
  TracingConfig tracing = {};
  std::map<std::string, PoolConfig> pools = {};
  // Each is a worker that takes no task under its own name. Its functions are among `handlers`.
  std::map<std::string, HandlerConfig> apps = {};
  std::map<std::string, HandlerConfig> remote_apps = {};  // The same, for those with `remote`.
  std::map<std::string, HandlerConfig> handlers = {};
  std::map<std::string, ScheduleConfig> schedules = {};
  // About what is allowed but unlikely to be meant.
  std::vector<std::string> warnings = {};

  // What the apps declared. A configuration is incomplete until it has one for each of `apps`.
  Declarations declarations = {};
  // Set if there is any app. It reads the same files' contents again, with those declarations.
  std::function<absl::StatusOr<Config>(const Declarations&)> with_declarations = {};
};

}  // namespace threadmill::service
