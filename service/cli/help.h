// What --help says about each command and setting.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace threadmill::service {

struct CommandHelp {
  const char* summary;
  const char* footer;
};

inline constexpr CommandHelp kProgramHelp = {
    "A bounded, elastic thread pool in front of any program, served over gRPC and HTTP.",
    R"(Examples:
  threadmill serve -- gzip -9
  threadmill submit < notes.txt > notes.txt.gz

Each subcommand has its own --help.
Exit codes: 0 success, 1 a task failed, 2 bad usage or configuration, 3 refused or unreachable.)"};

// By the words that name the command.
inline const std::map<std::string, CommandHelp> kCommandHelp = {
    {"serve",
     {"Run the server",
      R"(After the options, `-- PROGRAM ARG...` makes that program the default handler.

Examples:
  threadmill serve -- gzip -9
  threadmill serve --app tasks:app --reload
  threadmill serve --core-size 2 --max-size 8 --worker -- python3 worker.py
  threadmill serve --config threadmill.yaml)"}},
    {"work",
     {"Run a program as a remote worker, which dials a server for its tasks",
      R"(After the options, `-- PROGRAM ARG...` names the program. SIGTERM or Ctrl-C finishes the
running tasks first, and a second signal kills them.

Examples:
  threadmill work --connect threadmill:50051 --app tools --handler compress -- gzip -9
  threadmill work --connect threadmill:50051 --app models --processes 4 --worker -- ./my-app)"}},
    {"check",
     {"Check a configuration without serving it",
      R"(It loads each app, and lists its functions and schedules.

Examples:
  threadmill check threadmill.yaml
  threadmill check --app tasks:app)"}},
    {"backup",
     {"Copy a server's data_dir, also while the server runs",
      R"(The copy is a data_dir itself. To restore it, start the server with --data-dir on the copy.

Examples:
  threadmill backup --data-dir /var/lib/threadmill-data /backups/monday
  threadmill backup --config threadmill.yaml /backups/monday)"}},
    {"submit",
     {"Run one task: standard input is its payload, standard output its output",
      R"(If a JSON object, list or string follows --json, that is the payload.

Examples:
  threadmill submit < notes.txt > notes.txt.gz
  threadmill submit send_email --json '{"to": "a@example.com"}'
  threadmill submit thumbnail --param width=64 < photo.jpg > small.png
  threadmill submit sleep --payload 2s --no-wait)"}},
    {"map",
     {"Run a task for each file or line, and print the outputs in order",
      R"(Ctrl-C cancels the tasks that have not ended.

Examples:
  threadmill map *.txt --out-dir packed --suffix .gz
  find . -name '*.jpg' -print0 | threadmill map --files-from - -0 --out-name '{dir}/{stem}.png'
  seq 1000 | threadmill map echo)"}},
    {"stats", {"Show the pools' counters", R"(Examples:
  threadmill stats
  threadmill stats --pool default --json)"}},
    {"top", {"Watch the pools live", R"(Press q to leave.

Examples:
  threadmill top --interval 250ms)"}},
    {"health", {"Exit with 0 if the server is ready for tasks, else with 3", R"(Examples:
  threadmill health
  threadmill health --liveness)"}},
    {"task", {"Read, watch, list or change tasks", R"(Examples:
  threadmill task list --state failed)"}},
    {"task get", {"Show a task", R"(Examples:
  threadmill task get "$id"
  threadmill task get "$id" --wait 1m --output > result)"}},
    {"task watch",
     {"Follow a task's output, log and progress",
      R"(Examples:
  threadmill task watch "$id" > result)"}},
    {"task tree", {"Draw a task and all that it has forked", R"(Examples:
  threadmill task tree "$id")"}},
    {"task cancel",
     {"End tasks that have not ended",
      R"(Examples:
  threadmill task cancel "$id"
  threadmill task cancel --pool render --state queued --dry-run)"}},
    {"task wake",
     {"Make tasks that wait for a retry or a delay due now",
      R"(Examples:
  threadmill task wake --handler mail --reason HTTP_STATUS)"}},
    {"task rerun",
     {"Submit again, once each, tasks that ended without success",
      R"(It waits for room in their pools. Repeating or interrupting it doubles no task.

Examples:
  threadmill task rerun --handler mail --state failed --since 2h)"}},
    {"task list", {"List tasks, oldest first", R"(Examples:
  threadmill task list --state failed --since 1h --newest-first --limit 20)"}},
    {"pool", {"Change a live pool", R"(Examples:
  threadmill pool update --pause)"}},
    {"pool update",
     {"Change a pool's settings; if one is invalid, none changes",
      R"(Examples:
  threadmill pool update --core-size 4 --max-size 16
  threadmill pool update default --pause)"}},
    {"handler", {"See what the server runs", R"(Examples:
  threadmill handler list)"}},
    {"handler list",
     {"Show each handler and its params",
      R"(Examples:
  threadmill handler list --json)"}},
    {"worker", {"List or restart warm workers", R"(Examples:
  threadmill worker list)"}},
    {"worker list", {"Show each worker process", R"(Examples:
  threadmill worker list --pool models)"}},
    {"worker restart",
     {"Replace a handler's workers, one at a time",
      R"(If the first new one cannot start, the old ones stay.

Examples:
  threadmill worker restart classify)"}},
    {"schedule", {"List or run schedules", R"(Examples:
  threadmill schedule list)"}},
    {"schedule list",
     {"Show each schedule's next and last run",
      R"(Examples:
  threadmill schedule list --json)"}},
    {"schedule run",
     {"Submit a schedule's task now, and print its id",
      R"(Examples:
  threadmill schedule run backup)"}},
    {"replica", {"List the servers that share a database", R"(Examples:
  threadmill replica list)"}},
    {"replica list", {"Show each replica, its load and its journal", R"(Examples:
  threadmill replica list --json)"}},
    {"token", {"Make tokens", R"(Examples:
  threadmill token new acme-tokens)"}},
    {"token new",
     {"Print a new token once, and append its digest to a token file",
      R"(The file then holds nothing that lets its reader in. A server notices the change by itself.

Examples:
  threadmill token new acme-tokens > acme.token)"}},
    {"shutdown", {"Stop accepting tasks, and finish those accepted", R"(Examples:
  threadmill shutdown --wait 1m --exit
  threadmill shutdown --now --json)"}},
    {"completion", {"Print the completion script for bash", R"(Examples:
  source <(threadmill completion))"}},
};

struct SettingHelp {
  std::vector<std::string> path;  // In the configuration.
  const char* type;
  const char* text;
};

// The flags of `serve`. Those for the settings of a pool come from `AllPoolSettings`.
inline const std::vector<SettingHelp> kSettingHelp = {
    {{"listen"}, "ADDRESS", "HOST:PORT or unix:PATH, for gRPC (default: 127.0.0.1:50051)"},
    {{"http_listen"}, "ADDRESS", "HOST:PORT or unix:PATH, for the HTTP API and the console"},
    {{"metrics_listen"}, "ADDRESS", "HOST:PORT, for /metrics and probes (default: 127.0.0.1:9464)"},
    {{"data_dir"},
     "DIR",
     "Where tasks are stored, or none (default: under ~/.local/state/threadmill)"},
    {{"drain_timeout"}, "DURATION", "How long SIGTERM waits for tasks (default: 25s)"},
    {{"auth"}, "none", "Allow listening beyond loopback, open to anyone"},
    {{"auth", "token_file"}, "FILE", "Tokens, one a line, of which a call must have one"},
    {{"auth", "admin_token_file"}, "FILE", "Tokens that alone may shut down or change pools"},
    {{"auth", "viewer_token_file"}, "FILE", "Tokens that may only read"},
    {{"auth", "worker_token_file"}, "FILE", "Tokens that alone may connect remote workers"},
    {{"tls", "cert_file"}, "FILE", "Serve TLS with this certificate chain, in PEM"},
    {{"tls", "key_file"}, "FILE", "Its private key"},
    {{"tls", "client_ca_file"},
     "FILE",
     "Admit only clients with a certificate from these authorities"},
};

}  // namespace threadmill::service
