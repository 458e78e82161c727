// The readers of the file's sections, each in its read_*.cc. They throw `ConfigError`.
#pragma once

#include <string>
#include <vector>

#include "service/base/text.h"
#include "service/config/config.h"
#include "service/config/load.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

// Sets where and how the server listens, and who may call it.
void ReadServer(const Section& top, Sources& sources, Config& config);

// read_auth.cc. The second is for a `config` that has its pools and handlers. It checks the
// clients' handlers, adds the clients of apps, and divides the limits. `auth` is null if there is
// no such key.
AuthConfig ReadAuth(const Node& node, Sources& sources);
void CompleteClients(const Node* auth, Config& config);

// `node` is null if there is no such key. `config` has its listeners and handlers.
std::string ReadDataDir(const Node* node, const ConfigInput& input, const Config& config);

// `server` has its limits, apps and handlers, and gets the warnings.
PoolConfig ReadPool(const Node& node, bool has_postgres, Config& server);

// `node` is null if there is no such section. `config` has its limits, pools, handlers and
// `data_dir`.
void ReadPostgres(const Node* node, const Node& pools, Sources& sources, Config& config);

// Checks all but that its pool exists.
HandlerConfig ReadHandler(const Node& node, Sources& sources, std::vector<std::string>& warnings);
// The same for an entry of `apps`, and for a function whose `node` has its merged settings.
HandlerConfig ReadApp(Node node, Sources& sources, std::vector<std::string>& warnings);
HandlerConfig ReadFunction(const Node& node, const HandlerConfig& app);
// Reads the rest: the keys whose defaults depend on the handler's pool.
void ReadPoolDependentKeys(const Node& node, const PoolConfig& pool, HandlerConfig& config);
// The keys that an app's function has, from its declaration, its app or its entry in `handlers`.
const std::vector<std::string>& FunctionKeys();

// read_apps.cc. Whether an entry of `handlers` is for a function of an app.
bool IsFunction(const Node& handler);
// Whether an app's code declared it, and not the file.
bool IsFromCode(const Node& node);
// Gives each function the settings of its app that it lacks, also if no worker has declared it.
void InheritFromApps(Node& root);
// Whether an entry of `apps` has `remote: true`.
bool IsRemote(const Node& app);
// For a `config` that has all else: checks each remote app against it, and settles its lease.
void CompleteRemoteApps(const Node& apps, Config& config);
// Adds what the app of that name declares to the file's `apps`, `handlers` and `schedules`. What
// the file says prevails.
void MergeDeclaration(const std::string& app, const Declaration& declaration, Node& root);
// app_flag.cc. The command line of the worker that `--app` stands for.
std::vector<std::string> CommandOfApp(const std::string& reference);
// Gives that worker the server's environment, without the server's own secrets.
void PassEnvironment(const Sources& sources, const Config& config, ProgramConfig& program);

// read_jobs.cc. The last two need `config` to have its handlers.
FollowUpConfig ReadFollowUp(const Node& node);
void CheckFollowUps(const Node& handlers, const Config& config);
ScheduleConfig ReadSchedule(const Node& node, const Config& config);

// read_steps.cc. `CompleteSteps` needs `config` to have its pools and handlers.
StepsConfig ReadSteps(const Section& handler);
void CompleteSteps(const Node& handlers, Config& config);
// Those that a named client may use, and their steps.
std::set<std::string> HandlersServingClients(const Config& config);

// read_sandbox.cc. `node` is null if there is no such key.
std::optional<SandboxConfig> ReadSandbox(const Node* node);
// For a `config` that has all else: sandboxes the commands that named clients may call, and refuses
// a sandbox that includes a secret of the server's.
void CompleteSandboxes(const Section& top, const Sources& sources, Config& config);

// `node` is null if there is no such section. The OTEL_ variables give what it does not.
TracingConfig ReadTracing(const Node* node, Sources& sources, std::vector<std::string>& warnings);

std::string ReadUrl(const Node& node);
StringMap ReadHeaders(const Node& node, Sources& sources);
HttpConfig ReadHttp(const Node& node, Sources& sources);
// Every variable of the server's own environment.
StringMap ServerEnvironment();
// The names of those that hold the server's secrets, for a `config` that has all else.
std::set<std::string> SecretVariables(const Sources& sources, const Config& config);
// `command_line` is the handler's `command` or `worker`. Finds the program, as a child would.
ProgramConfig ReadProgram(const Node& command_line, const Section& handler, Sources& sources);

inline Duration ReadLease(const Node& node) {
  if (node.AsDuration() < std::chrono::seconds(1)) node.Fail("must be at least 1s");
  return node.AsDuration();
}
// The contents of the file that `path` names.
inline std::string ReadFileAt(const Node& path, Sources& sources) {
  return path.Check(Named("cannot be read:", sources.Read(path.AsText())));
}
// The same, for a key to which a user might give the secret itself.
inline std::string ReadNamedFile(const Node& path, Sources& sources) {
  if (const absl::Status named = CheckIsPath(path.AsText()); !named.ok())
    path.Fail(named.message());
  return ReadFileAt(path, sources);
}
// `check` is about the contents of the file that `path` names.
inline void RequireOfFile(const Node& path, const absl::Status& check) {
  if (!check.ok()) path.Fail("is ", Quoted(path.text), ", which ", check.message());
}
// The key of `node`, which must be fit for metric labels, thread names and logs.
const std::string& ReadName(const Node& node);
// Plain text, `{env: NAME}` or `{file: PATH}`. No error shows the value.
std::string ReadSecret(const Node& node, Sources& sources);

}  // namespace threadmill::service
