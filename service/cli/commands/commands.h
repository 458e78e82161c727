// The subcommands. Their flags are as typed: each command checks its own.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "service/base/units.h"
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

using Flag = std::optional<std::string>;

struct AccessFlags {
  Flag token_file;
  Flag tls;
  Flag ca_file;
  Flag cert_file;
  Flag key_file;
  Flag server_name;
};

// What every command that calls a server takes.
struct ClientFlags {
  Flag address;
  AccessFlags access;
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
  std::string reason;
  std::vector<std::string> states;
  Flag since;
  Flag until;
  bool dry_run = false;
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

struct TopFlags {
  std::string pool;
  std::string interval = "1s";
};

// Parses the words after the program's name, and runs the subcommand that they name.
Exit RunCommandLine(std::vector<std::string> words);

// Runs the server until it is told to exit. It takes over the process's signals and children, so
// call it from the main thread, before any other thread exists.
Exit RunServe(const ConfigInput& input);
Exit RunCheck(const std::string& file);
Exit RunSubmit(const ClientFlags& common, const SubmitFlags& flags);
Exit RunMap(const ClientFlags& common, MapFlags flags);
Exit RunTaskGet(const ClientFlags& common, const GetFlags& flags);
Exit RunTaskWatch(const ClientFlags& common, const std::string& id);
Exit RunTaskCancel(const ClientFlags& common, const FilterFlags& flags);
Exit RunTaskRerun(const ClientFlags& common, const FilterFlags& flags);
Exit RunTaskWake(const ClientFlags& common, const FilterFlags& flags);
Exit RunTaskList(const ClientFlags& common, const ListFlags& flags);
Exit RunStats(const ClientFlags& common, const std::string& pool);
Exit RunHealth(const ClientFlags& common, bool liveness);
Exit RunTop(const ClientFlags& common, const TopFlags& flags);
Exit RunPoolUpdate(const ClientFlags& common, const UpdateFlags& flags);
Exit RunScheduleList(const ClientFlags& common);
Exit RunScheduleNow(const ClientFlags& common, const std::string& name);
Exit RunHandlerList(const ClientFlags& common);
Exit RunWorkerList(const ClientFlags& common, const std::string& pool);
Exit RunWorkerRestart(const ClientFlags& common, const std::string& handler);
Exit RunShutdown(const ClientFlags& common, const ShutdownFlags& flags);

// "max_size" gives "--max-size".
inline std::string FlagFor(std::string key) {
  for (char& letter : key) {
    if (letter == '_' || letter == '.') letter = '-';
  }
  return "--" + key;
}

}  // namespace threadmill::service
