#include <libpq-fe.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// A statement and a row must each stay below PostgreSQL's 1 GiB.
constexpr std::int64_t kLargestStored = 256 * kMiB;

// libpq finds passwords and keys in files that the URL, a variable or its defaults name.
void AddSecretFilesOfLibpq(const PQconninfoOption* options, Sources& sources) {
  for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
    const std::string_view keyword = option->keyword;
    if (option->val != nullptr && (keyword == "passfile" || keyword == "sslkey"))
      sources.AddSecretFile(option->val);
  }
  for (const auto& [variable, suffix] : {std::pair{"PGPASSFILE", ""},
                                         {"PGSSLKEY", ""},
                                         {"PGSERVICEFILE", ""},
                                         {"HOME", "/.pgpass"},
                                         {"HOME", "/.pg_service.conf"},
                                         {"HOME", "/.postgresql/postgresql.key"}}) {
    if (const char* const value = std::getenv(variable))
      sources.AddSecretFile(absl::StrCat(value, suffix));
  }
}

// libpq's own complaint is left out, since it quotes the text.
std::string ReadUrl(const Node& node, Sources& sources) {
  std::string url = ReadSecret(node, sources);
  absl::StripAsciiWhitespace(&url);
  PQconninfoOption* const options = url.empty() ? nullptr : PQconninfoParse(url.c_str(), nullptr);
  if (options == nullptr) {
    node.Fail("is not a connection string; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, ",
              "with special characters percent-encoded");
  }
  AddSecretFilesOfLibpq(options, sources);
  PQconninfoFree(options);
  return url;
}

PostgresConfig ReadSection(const Node& node, Sources& sources) {
  const Section section(node, {"url", "lease"});
  if (section["url"] == nullptr) node.Fail("needs a url, such as url: {env: DATABASE_URL}");
  PostgresConfig postgres = {.url = ReadUrl(*section["url"], sources)};
  if (const Node* lease = section["lease"]) postgres.lease = ReadLease(*lease);
  return postgres;
}

}  // namespace

void ReadPostgres(const Node* node, const Node& pools, Sources& sources, Config& config) {
  if (node != nullptr) config.postgres = ReadSection(*node, sources);
  for (const Node& pool : pools.AsMap()) {
    if (!config.pools.at(pool.key).durable) continue;
    if (node == nullptr && config.data_dir.empty()) {
      pool.Fail("is durable, which needs somewhere to store tasks; set data_dir (--data-dir), or ",
                "add postgres: {url: {env: DATABASE_URL}}");
    }
    if (node != nullptr &&
        std::max(config.limits.payload_size, config.limits.output_size) > kLargestStored) {
      pool.Fail("is durable, so limits.payload_size and limits.output_size can be at most 256MiB");
    }
  }
  for (const auto& [name, handler] : config.handlers) {
    if (!config.pools.at(handler.pool).shared) continue;
    if (handler.runs_programs() && handler.kill_grace > config.postgres->lease / 3) {
      config.warnings.push_back(node->Describe(absl::StrCat(
          "has a lease below three times the kill_grace of handler ", name,
          ", so an attempt that is slow to stop may outlast its lease; raise the lease")));
    }
  }
}

}  // namespace threadmill::service
