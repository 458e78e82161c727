#include <algorithm>
#include <functional>

#include <CLI/CLI.hpp>
#include <re2/re2.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/completion.h"
#include "service/cli/help.h"
#include "service/cli/render/console.h"

namespace threadmill::service {
namespace {

using Words = std::vector<std::string>;

// `flag` is a `Flag` or a string. A name without dashes is a positional argument.
CLI::Option* AddFlag(CLI::App& command, const std::string& name, auto& flag, const char* type,
                     const char* help) {
  const auto store = [&flag](const std::string& value) { flag = value; };
  return command.add_option_function<std::string>(name, store, help)->type_name(type);
}

// CLI11 would split a word such as "[a,b]" in a list that is open-ended, so this one is only long.
CLI::Option* AddWords(CLI::App& command, const char* name, Words& words, const char* help) {
  constexpr int kMany = CLI::detail::expected_max_vector_size;
  CLI::Option* option = command.add_option(name, words, help)->type_name("");
  return option->expected(kMany, kMany)->allow_extra_args(false)->take_all();
}

CLI::Option* AddSetting(CLI::App& command, const PoolSetting& setting, Flag& flag) {
  using enum PoolSetting::Type;
  const std::string name = FlagFor(setting.name);
  if (setting.type == kSwitch) {  // It also takes =false.
    const auto store = [&flag](std::int64_t votes) { flag = votes > 0 ? "true" : "false"; };
    return command.add_flag_function(name, store, setting.help);
  }
  const std::string text =
      setting.type == kChoice ? JoinWords(setting.choices, "or") : setting.help;
  const char* type = setting.type == kDuration ? "DURATION" : setting.placeholder;
  return AddFlag(command, name, flag, type, text.c_str());
}

void AddTaskFlags(CLI::App& command, TaskFlags& task) {
  AddFlag(command, "HANDLER", task.handler, "", "The handler to run (default: default)");
  command.add_option("-p,--param", task.params, "A parameter of the handler; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  AddFlag(command, "--timeout", task.timeout, "DURATION", "Limit on each attempt's run time");
  AddFlag(command, "--queue-timeout", task.queue_timeout, "DURATION",
          "Give up on a task that has not started by then");
  AddFlag(command, "--delay", task.delay, "DURATION", "Wait this long before queueing");
  AddFlag(command, "--priority", task.priority, "N", "Higher runs first, in a priority queue");
  AddFlag(command, "--key", task.key, "KEY", "Whose task it is, in a fair queue");
  AddFlag(command, "--content-type", task.content_type, "TYPE", "The payload's media type");
}

// In `submit`, --json is also curl's flag of that name, if a JSON object, list or string follows
// it. No handler's name begins like those.
Words WithJsonPayload(const Words& words) {
  static const RE2 kJoined(R"((?s)--json=(\s*[[{"].*))");
  if (std::ranges::count(words, "submit") == 0) return words;
  Words result;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool has_next = *word == "--json" && word + 1 != words.end();
    if (std::string json; RE2::FullMatch(has_next ? "--json=" + word[1] : *word, kJoined, &json)) {
      result.insert(result.end(), {"--payload", json, "--content-type", kJsonType});
      word += has_next ? 1 : 0;
    } else {
      result.push_back(*word);
    }
  }
  return result;
}

// The order that CLI11 wants. It would also take the word after "--flag=" for that flag's value, so
// the empty value becomes a word of its own.
Words Reversed(const Words& words) {
  Words split;
  bool is_past_flags = false;
  for (const std::string& given : words) {
    // CLI11 takes -0 for a number.
    const bool is_null_flag = given == "-0" && !is_past_flags && words.front() == "map";
    const std::string word = is_null_flag ? "--null" : given;
    is_past_flags = is_past_flags || word == "--";
    if (!is_past_flags && word.starts_with("--") && word.find('=') == word.size() - 1) {
      split.insert(split.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      split.push_back(word);
    }
  }
  return {split.rbegin(), split.rend()};
}

std::string Footer(const CommandHelp& help) { return std::string(help.footer) + "\n"; }

void AddAccessFlags(CLI::App& command, std::map<std::string, Flag>& flags,
                    const char* group = "Access (or set $THREADMILL_TOKEN_FILE, and so on)") {
  const auto add = [&](const char* key, const char* type, const char* help) {
    AddFlag(command, FlagFor(key), flags[key], type, help)->group(group);
  };
  add("token_file", "FILE", "Send the first token in this file");
  const auto use_tls = [&flags] { flags["tls"] = "true"; };
  command.add_flag_callback("--tls", use_tls, "Use TLS; each flag below implies it")->group(group);
  add("tls_ca_file", "FILE", "Trust these authorities, not the system's");
  add("tls_cert_file", "FILE", "This client's certificate chain");
  add("tls_key_file", "FILE", "Its private key");
  add("tls_server_name", "NAME", "Expect this name in the server's certificate");
}

// The flag of `serve` for a place in the configuration.
std::string SettingName(const Words& path) {
  if (path.front() == "pools") return absl::StrJoin(path.begin() + 2, path.end(), ".");
  return path.front() == "tls" ? "tls_" + path.back() : path.back();
}

void AddPool(CLI::App& command, std::string& pool) {
  AddFlag(command, "--pool", pool, "NAME", "Only this pool");
}

void AddFilterFlags(CLI::App& command, FilterFlags& filter) {
  AddPool(command, filter.pool);
  AddFlag(command, "--handler", filter.handler, "NAME", "Only this handler");
  AddFlag(command, "--client", filter.client, "NAME", "Only this named client");
  AddFlag(command, "--key", filter.key, "KEY", "Only this key");
  AddFlag(command, "--request-id", filter.request_id, "ID", "Only this request");
  AddFlag(command, "--parent", filter.parent, "ID", "Only the tasks that this one forked");
  command.add_option("--state", filter.states, "Only this state; may be repeated")
      ->type_name("STATE")
      ->allow_extra_args(false);
  AddFlag(command, "--reason", filter.reason, "REASON", "Only this failure, such as HTTP_STATUS");
  AddFlag(command, "--since", filter.since, "TIME",
          "Only tasks made since: 2h, or an RFC 3339 time");
  AddFlag(command, "--until", filter.until, "TIME", "Only tasks made before");
}

void AddBulkFlags(CLI::App& command, FilterFlags& filter) {
  AddWords(command, "ID", filter.ids, "The tasks; with none, all that match");
  AddFilterFlags(command, filter);
  command.add_flag("--dry-run", filter.dry_run, "Only count them");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", absl::StrCat("threadmill ", kVersion));
    app_.footer(Footer(kProgramHelp))->require_subcommand(0, 1);
    app_.get_formatter()->column_width(32);
    AddAddress(app_);
    AddServe();
    AddWork();
    AddCheck();
    AddBackup();
    AddSubmit();
    AddMap();
    AddStatsAndTop();
    AddPlainClient(app_, "health", RunHealth, liveness_)
        .add_flag("--liveness", liveness_, "Ask only whether it answers");
    AddTask();
    AddPoolUpdate();
    AddClient(Add(app_, "handler"), "list", RunHandlerList);
    AddWorker();
    AddSchedule();
    AddClient(Add(app_, "replica"), "list", RunReplicaList);
    AddToken();
    AddShutdown();
    Add(app_, "completion", [this] { return Conclude(BashCompletion(app_)); });
  }

  Exit Run(Words words) {
    // The program's words are its own, so CLI11 never sees them.
    if (const auto mark = std::ranges::find(words, "--");
        mark != words.end() && (words.front() == "serve" || words.front() == "work")) {
      Words& program = words.front() == "serve" ? serve_.program : work_.program;
      program.assign(mark + 1, words.end());
      if (program.empty()) return Invalid("name a program after --");
      words.erase(mark, words.end());
    }
    try {
      app_.parse(Reversed(WithJsonPayload(words)));
    } catch (const CLI::Success& request) {  // For help or the version.
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      return Invalid(error.what(), "; see ", ChosenName(), " --help");
    }
    if (action_) return action_();
    return Invalid("name a command\n", app_.help());
  }

 private:
  std::string ChosenName() const {
    std::string name = app_.get_name();
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands().front();
      name += " " + app->get_name();
    }
    return name;
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, std::function<Exit()> action = {}) {
    const CommandHelp& help =
        kCommandHelp.at(&parent == &app_ ? name : parent.get_name() + " " + name);
    CLI::App* command = parent.add_subcommand(name, help.summary)->footer(Footer(help));
    if (action) command->callback([this, action = std::move(action)] { action_ = action; });
    return *command;
  }

  void AddAddress(CLI::App& command) {
    AddFlag(command, "--address", common_.connection["address"], "ADDRESS",
            "The server (default: $THREADMILL_ADDRESS, else 127.0.0.1:50051)");
  }

  // For a command that calls a server, as `run(client, flags...)`, and has no JSON to print.
  CLI::App& AddPlainClient(CLI::App& parent, const std::string& name, auto run,
                           const auto&... flags) {
    CLI::App& command = Add(parent, name, [this, run, &flags...]() -> Exit {
      ASSIGN_OR_RETURN(const Client client, Client::Create(common_));
      return run(client, flags...);
    });
    AddAddress(command);
    AddAccessFlags(command, common_.connection);
    return command;
  }

  CLI::App& AddClient(CLI::App& parent, const std::string& name, auto run, const auto&... flags) {
    CLI::App& command = AddPlainClient(parent, name, run, flags...);
    command.add_flag("--json", common_.json, "Print JSON, one object a line");
    return command;
  }

  void AddApp(CLI::App& command) {
    AddFlag(command, "--app", serve_.app, "MODULE:NAME",
            "An app's functions: tasks:app, or tasks.mjs:app");
  }

  void AddServe() {
    CLI::App& command = Add(app_, "serve", [this] { return CheckAndServe(); });
    AddFlag(command, "--config", serve_.file, "FILE", "A YAML file; flags override it");
    command.add_flag("--worker", serve_.program_is_worker,
                     "Keep PROGRAM running, and speak the worker protocol to it");
    AddApp(command);
    command.add_flag("--reload", reloads_code_, "Replace an app's workers when its code changes");
    const auto log_tasks = [this] { overrides_[{"log_tasks"}] = "true"; };
    command.add_flag_callback("--log-tasks", log_tasks,
                              "Copy what tasks print to the server's log");
    for (const auto& [path, type, text] : kSettingHelp) {
      CLI::Option* option =
          AddFlag(command, FlagFor(SettingName(path)), overrides_[path], type, text);
      if (path.front() == "auth" && path.size() > 1) option->excludes("--auth");
    }
    for (const PoolSetting& setting : AllPoolSettings()) {
      if (!setting.is_in_file()) continue;
      const Words path =
          absl::StrSplit(absl::StrCat("pools.", kDefaultName, ".", setting.name), '.');
      AddSetting(command, setting, overrides_[path])->group("Default pool");
    }
  }

  Exit CheckAndServe() {
    if (common_.connection["address"])
      return Invalid("--address is for clients; a server takes --listen");
    if (serve_.program_is_worker && serve_.program.empty()) {
      return Invalid("--worker needs a program, as in: --worker -- python3 worker.py");
    }
    for (const auto& [path, value] : overrides_) {
      if (value) serve_.overrides.push_back({FlagFor(SettingName(path)), path, *value});
    }
    return RunServe(serve_, reloads_code_);
  }

  void AddWork() {
    CLI::App& command = Add(app_, "work", [this] { return RunWork(work_, common_); });
    AddFlag(command, "--connect", work_.connect, "ADDRESS,...", "The server, or its replicas")
        ->required();
    AddFlag(command, "--app", work_.app, "NAME", "The remote app in the server's configuration")
        ->required();
    CLI::Option* handler = AddFlag(command, "--handler", work_.handler, "NAME",
                                   "The handler that PROGRAM serves; leave it out for an app");
    CLI::Option* worker =
        command.add_flag("--worker", work_.program_is_worker,
                         "Keep PROGRAM running, and speak the worker protocol to it");
    AddFlag(command, "--processes", work_.processes, "N", "How many workers to run (default: 1)");
    CLI::Option* concurrency =
        AddFlag(command, "--concurrency", work_.concurrency, "N",
                "Tasks that each worker runs at once (default: what an app declares, else 1)");
    const auto add = [&](const char* key, const char* type, const char* help) {
      return AddFlag(command, FlagFor(key), work_.settings[key], type, help)->group("The handler");
    };
    add("params", "YAML", "The handler's params, as in the configuration")->needs(handler);
    add("content_type", "TYPE", "The media type of its output")->needs(handler);
    add("memory_limit", "SIZE", "Limit on each process's memory");
    add("input_file", "NAME", "Give a command its payload in this file")->excludes(worker);
    add("output_file", "NAME", "Read a command's output from this file")->excludes(worker);
    add("progress_pattern", "PATTERN", "Find progress in a command's log")->excludes(worker);
    add("start_timeout", "DURATION", "How long a worker may load (default: 1m)")->needs(worker);
    CLI::Option* batch = add("batch.size", "N", "Send a worker batches of up to this many tasks");
    batch->needs(worker)->needs(handler)->excludes(concurrency);
    add("batch.wait", "DURATION", "Wait this long for a batch to fill")->needs(batch);
    AddAccessFlags(command, common_.connection,
                   "Access (or set $THREADMILL_WORKER_TOKEN_FILE, $THREADMILL_TLS, and so on)");
  }

  void AddCheck() {
    CLI::App& command = Add(app_, "check", [this] { return RunCheck(serve_); });
    AddFlag(command, "FILE", serve_.file, "", "The configuration");
    AddApp(command);
  }

  void AddBackup() {
    CLI::App& command = Add(app_, "backup", [this] { return RunBackup(backup_); });
    AddFlag(command, "DESTINATION", backup_.destination, "", "A folder that is new or empty")
        ->required();
    CLI::Option* folder =
        AddFlag(command, "--data-dir", backup_.data_dir, "DIR", "The folder to copy");
    AddFlag(command, "--config", backup_.config, "FILE", "Copy the folder of this configuration")
        ->excludes(folder);
  }

  void AddSubmit() {
    CLI::App& command = AddClient(app_, "submit", RunSubmit, submit_);
    AddTaskFlags(command, submit_.task);
    AddFlag(command, "--payload", submit_.payload, "TEXT", "Send this instead of standard input");
    AddFlag(command, "--request-id", submit_.request_id, "ID", "The same id gives the same task");
    command.add_flag("--no-wait", submit_.no_wait, "Print the task's id once it is admitted");
    command
        .add_flag("--stream", submit_.stream,
                  "Send a payload of any size, and show output as it comes")
        ->excludes("--no-wait");
  }

  void AddMap() {
    CLI::App& command = AddClient(app_, "map", RunMap, map_);
    AddTaskFlags(command, map_.task);
    AddWords(command, "FILE", map_.files, "A task each; with none, each line of standard input");
    CLI::Option* list = AddFlag(command, "--files-from", map_.files_from, "FILE",
                                "Also the files that this names, one a line; - is standard input");
    command
        .add_flag("-0,--null", map_.null_separated,
                  "The names in --files-from end in NUL, as from find -print0")
        ->needs(list);
    CLI::Option* out_dir = AddFlag(command, "-o,--out-dir", map_.out_dir, "DIR",
                                   "Write each output here, named as its input");
    command.add_option("--suffix", map_.suffix, "Add this to each name in --out-dir")
        ->needs(out_dir);
    AddFlag(command, "--out-name", map_.out_name, "PATTERN",
            "Name each output so, with {dir}, {name}, {stem} and {ext} from its input");
    command.add_flag("--skip-existing", map_.skip_existing,
                     "Leave out the files whose output exists");
    AddFlag(command, "-j,--jobs", map_.jobs, "N", "Most tasks to have at the server at once");
    command.add_flag("-q,--quiet", map_.quiet, "Report only failures");
  }

  void AddStatsAndTop() {
    AddPool(AddClient(app_, "stats", RunStats, top_.pool), top_.pool);
    CLI::App& top = AddPlainClient(app_, "top", RunTop, top_);
    AddPool(top, top_.pool);
    AddFlag(top, "--interval", top_.interval, "DURATION", "Time between samples (default: 1s)");
  }

  void AddTask() {
    CLI::App& task = Add(app_, "task");
    CLI::App& get = AddClient(task, "get", RunTaskGet, get_);
    AddFlag(get, "ID", get_.id, "", "The task")->required();
    AddFlag(get, "--wait", get_.wait, "DURATION", "Wait this long for it to end");
    get.add_flag("--output", get_.output, "Print its output, as submit would")->excludes("--json");
    get.add_flag("--request", get_.request, "Also show its request, unless it has succeeded");
    get.add_flag("--payload", get_.payload, "Print only that request's payload")
        ->excludes("--json")
        ->excludes("--output");

    AddFlag(AddClient(task, "watch", RunTaskWatch, get_.id), "ID", get_.id, "", "The task")
        ->required();

    AddFlag(AddClient(task, "tree", RunTaskTree, get_.id), "ID", get_.id, "", "The task")
        ->required();

    AddBulkFlags(AddClient(task, "cancel", RunTaskCancel, filter_), filter_);
    AddBulkFlags(AddClient(task, "wake", RunTaskWake, filter_), filter_);
    AddBulkFlags(AddClient(task, "rerun", RunTaskRerun, filter_), filter_);

    CLI::App& list = AddClient(task, "list", RunTaskList, list_);
    AddFilterFlags(list, list_.filter);
    list.add_flag("--newest-first", list_.newest_first, "Begin with the latest");
    AddFlag(list, "--limit", list_.limit, "N", "Stop after this many");
  }

  void AddPoolUpdate() {
    CLI::App& command = AddClient(Add(app_, "pool"), "update", RunPoolUpdate, update_);
    AddFlag(command, "POOL,--pool", update_.pool, "NAME", "The pool (default: default)");
    for (const PoolSetting& setting : AllPoolSettings()) {
      if (setting.changed_by != PoolSetting::ChangedBy::kReloadOrUpdate) continue;
      AddSetting(command, setting, update_.settings[setting.name]);
    }
    command.add_flag("--all-replicas", update_.all_replicas,
                     "Store the change for every replica of a shared pool");
    Flag& paused = update_.settings["paused"];
    CLI::Option* pause = command.add_flag_callback(
        "--pause", [&paused] { paused = "true"; }, "Admit tasks, but start none");
    command.add_flag_callback(
               "--resume", [&paused] { paused = "false"; }, "Start tasks again")
        ->excludes(pause);
  }

  void AddWorker() {
    CLI::App& worker = Add(app_, "worker");
    AddPool(AddClient(worker, "list", RunWorkerList, top_.pool), top_.pool);
    AddFlag(AddClient(worker, "restart", RunWorkerRestart, name_), "HANDLER", name_, "",
            "The handler or app (default: default, or the only app)");
  }

  void AddSchedule() {
    CLI::App& schedule = Add(app_, "schedule");
    AddClient(schedule, "list", RunScheduleList);
    AddFlag(AddClient(schedule, "run", RunScheduleNow, name_), "NAME", name_, "", "The schedule")
        ->required();
  }

  void AddToken() {
    CLI::App& command = Add(Add(app_, "token"), "new", [this] { return RunTokenNew(name_); });
    AddFlag(command, "FILE", name_, "", "A server's token file; it is made if it is missing")
        ->required();
  }

  void AddShutdown() {
    CLI::App& command = AddClient(app_, "shutdown", RunShutdown, shutdown_);
    AddPool(command, shutdown_.pool);
    command.add_flag("--now", shutdown_.now, "Cancel running tasks, and hand back the rest");
    AddFlag(command, "--wait", shutdown_.wait, "DURATION", "Wait this long for termination");
    command.add_flag("--exit", shutdown_.exit, "End the server once every pool has terminated");
  }

  CLI::App app_{kProgramHelp.summary, "threadmill"};
  std::function<Exit()> action_;

  ConfigInput serve_;
  bool reloads_code_ = false;
  std::map<Words, Flag> overrides_;
  ClientFlags common_;
  WorkFlags work_;
  BackupFlags backup_;
  SubmitFlags submit_;
  MapFlags map_;
  TopFlags top_;
  bool liveness_ = false;
  GetFlags get_;
  FilterFlags filter_;
  std::string name_;
  ListFlags list_;
  UpdateFlags update_;
  ShutdownFlags shutdown_;
};

}  // namespace

Exit RunCommandLine(std::vector<std::string> words) { return CommandLine().Run(std::move(words)); }

}  // namespace threadmill::service
