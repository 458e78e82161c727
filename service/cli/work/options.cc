#include "service/cli/work/options.h"

#include <utility>

#include "absl/strings/str_split.h"
#include "service/base/text.h"
#include "service/cli/commands/requests.h"
#include "service/config/node.h"
#include "service/config/sections.h"

namespace threadmill::service::work {
namespace {

// Each worker takes a connection and three threads.
constexpr int kMostProcesses = 1024;

// `name` is what an error calls it.
Node FlagNode(Node::Kind kind, const std::string& key, const std::string& name,
              const std::string& text = "") {
  return {.kind = kind, .key = key, .path = name, .origin = "command line", .text = text};
}

// The flags as an entry of `handlers`, so that the configuration's readers check them.
Node HandlerNode(const WorkFlags& flags) {
  using enum Node::Kind;
  Node program = FlagNode(kList, flags.program_is_worker ? "worker" : "command", "PROGRAM");
  for (const std::string& word : flags.program)
    program.children.push_back(FlagNode(kScalar, "", "PROGRAM", word));
  Node handler = FlagNode(kMap, "", "the handler");
  handler.children = {program, FlagNode(kScalar, "pass_env", "", "*")};
  for (const auto& [path, value] : flags.settings) {
    if (!value) continue;
    const std::vector<std::string> keys = absl::StrSplit(path, '.');
    Node& parent = keys.size() == 1 ? handler : handler.Entry(keys.front());
    parent.Entry(keys.back()) = path == "params" ? ParseYaml(*value, FlagFor(path))
                                                 : FlagNode(kScalar, "", FlagFor(path), *value);
    parent.children.back().key = keys.back();
  }
  return handler;
}

absl::StatusOr<HandlerConfig> ReadHandlerFlags(const WorkFlags& flags, const Address& server) {
  HandlerConfig handler;
  try {
    Sources sources;
    std::vector<std::string> warnings;
    handler = ReadHandler(HandlerNode(flags), sources, warnings);
  } catch (const ConfigError& error) {
    return Invalid(error.what());
  }
  auto* const worker = std::get_if<WorkerConfig>(&handler.kind);
  if (worker != nullptr) worker->is_app = !flags.handler;
  StringMap& environment =
      (worker != nullptr ? worker->program : std::get<CommandConfig>(handler.kind).program)
          .environment;
  environment.erase(kTokenVariable);
  if (std::string& address = environment["THREADMILL_ADDRESS"]; address.empty())
    address = server.ToString();
  return handler;
}

}  // namespace

absl::StatusOr<Options> Options::Read(const WorkFlags& flags, const ClientFlags& access) {
  if (access.connection.contains("address") && access.connection.at("address"))
    return Invalid("--address is for clients; a worker takes --connect");
  if (flags.program.empty()) return Invalid("name a program after --");
  if (flags.handler ? flags.handler->empty() : !flags.program_is_worker)
    return Invalid(
        "name the program's handler with --handler; only an app, with --worker, has none");

  Options options = {.access_flags = access};
  for (const absl::string_view text : absl::StrSplit(flags.connect, ',')) {
    ASSIGN_OR_RETURN(Address address, Named("--connect", Address::Parse(std::string(text))));
    options.addresses.push_back(std::move(address));
  }
  ASSIGN_OR_RETURN(options.access, ReadClientAccess(access, kTokenVariable));
  ASSIGN_OR_RETURN(options.app, ReadText("--app", flags.app));
  ASSIGN_OR_RETURN(options.handler_name, ReadText("--handler", flags.handler.value_or("")));
  ASSIGN_OR_RETURN(options.handler, ReadHandlerFlags(flags, options.addresses.front()));
  ASSIGN_OR_RETURN(const std::int64_t processes,
                   ReadInteger("--processes", flags.processes, 1, kMostProcesses));
  options.processes = static_cast<int>(processes);
  if (flags.concurrency) {
    ASSIGN_OR_RETURN(const std::int64_t slots,
                     ReadInteger("--concurrency", *flags.concurrency, 1, kMostSlots));
    options.concurrency = static_cast<int>(slots);
  }
  return options;
}

}  // namespace threadmill::service::work
