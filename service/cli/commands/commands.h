// The subcommands. Their flags are as typed: each command checks its own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "service/base/units.h"
#include "service/cli/render/console.h"
#include "service/config/load.h"

namespace threadmill::service {

// An exit code, or an error to print. UNAVAILABLE stands for every refusal and for a server out of
// reach; any other error is bad usage.
using Exit = absl::StatusOr<int>;

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitTaskFailed = 1;  // For `serve`: a signal cut some task short.
inline constexpr int kExitBadUsage = 2;    // Or a bad configuration.
inline constexpr int kExitRefused = 3;     // Or the server is unreachable.

// No server can be set to take more.
inline constexpr std::int64_t kLargestPayload = kGiB;

// Prints a command's answer, and gives `code` unless that fails.
inline Exit Conclude(std::string_view answer, int code = kExitSuccess) {
  RETURN_IF_ERROR(Print(answer));
  return code;
}

class Client;

using Flag = std::optional<std::string>;

// What every command that calls a server takes.
struct ClientFlags {
  // By key: "token_file" is --token-file, and stands in for $THREADMILL_TOKEN_FILE.
  std::map<std::string, Flag> connection;
  bool json = false;
};

// What `submit` and `map` say about each task.
struct TaskFlags {
  std::string handler;
  std::vector<std::string> params;  // NAME=VALUE
  Flag timeout;
  Flag queue_timeout;
  Flag delay;
  Flag priority;
  std::string key = {};
  std::string content_type = {};
};

struct SubmitFlags {
  TaskFlags task;
  Flag payload;
  std::string request_id;
  bool no_wait = false;
  bool stream = false;
};

struct MapFlags {
  TaskFlags task;  // Its handler may turn out to be the first file.
  std::vector<std::string> files;
  Flag files_from;
  bool null_separated = false;
  Flag out_dir;
  Flag out_name;
  bool skip_existing = false;
  std::string suffix;
  Flag jobs;
  bool quiet = false;
};

struct GetFlags {
  std::string id;
  Flag wait;
  bool output = false;
  bool request = false;
  bool payload = false;
};

// Which tasks a command is for.
struct FilterFlags {
  std::vector<std::string> ids;
  std::string pool;
  std::string handler;
  std::string key;
  std::string request_id;
  std::string parent;
  std::string reason;
  std::vector<std::string> states;
  Flag since;
  Flag until;
  bool dry_run = false;
  std::string client = {};
};

struct ListFlags {
  FilterFlags filter;
  Flag limit;
  bool newest_first = false;
};

struct UpdateFlags {
  Flag pool = {};
  std::map<std::string, Flag> settings;  // By their names in PoolSettings.
  bool all_replicas = false;
};

struct ShutdownFlags {
  std::string pool;
  Flag wait;
  bool now = false;
  bool exit = false;
};

struct BackupFlags {
  std::string data_dir;
  std::string config;
  std::string destination;
};

struct TopFlags {
  std::string pool;
  std::string interval = "1s";
};

struct WorkFlags {
  std::string connect;  // Addresses, parted by commas.
  std::string app;
  Flag handler;
  std::string processes = "1";
  Flag concurrency;
  std::vector<std::string> program;
  bool program_is_worker = false;
  std::map<std::string, Flag> settings;  // By their keys in a handler, such as "batch.size".
};

// Parses the words after the program's name, and runs the subcommand that they name.
Exit RunCommandLine(std::vector<std::string> words);

// Runs the server until it is told to exit. It takes over the process's signals and children, so
// call it from the main thread, before any other thread exists.
Exit RunServe(const ConfigInput& input, bool reloads_code);
// Runs remote workers until they have drained. Call it as `RunServe`.
Exit RunWork(const WorkFlags& flags, const ClientFlags& access);
Exit RunCheck(const ConfigInput& input);
Exit RunBackup(const BackupFlags& flags);
Exit RunTokenNew(const std::string& path);
Exit RunSubmit(const Client& client, const SubmitFlags& flags);
Exit RunMap(const Client& client, MapFlags flags);
Exit RunTaskGet(const Client& client, const GetFlags& flags);
Exit RunTaskWatch(const Client& client, const std::string& id);
Exit RunTaskCancel(const Client& client, const FilterFlags& flags);
Exit RunTaskRerun(const Client& client, const FilterFlags& flags);
Exit RunTaskWake(const Client& client, const FilterFlags& flags);
Exit RunTaskList(const Client& client, const ListFlags& flags);
Exit RunTaskTree(const Client& client, const std::string& id);
Exit RunStats(const Client& client, const std::string& pool);
Exit RunHealth(const Client& client, bool liveness);
Exit RunTop(const Client& client, const TopFlags& flags);
Exit RunPoolUpdate(const Client& client, const UpdateFlags& flags);
Exit RunScheduleList(const Client& client);
Exit RunScheduleNow(const Client& client, const std::string& name);
Exit RunReplicaList(const Client& client);
Exit RunHandlerList(const Client& client);
Exit RunWorkerList(const Client& client, const std::string& pool);
Exit RunWorkerRestart(const Client& client, const std::string& handler);
Exit RunShutdown(const Client& client, const ShutdownFlags& flags);

// "max_size" gives "--max-size".
inline std::string FlagFor(const std::string& key) {
  return "--" + absl::StrReplaceAll(key, {{"_", "-"}, {".", "-"}});
}

}  // namespace threadmill::service
