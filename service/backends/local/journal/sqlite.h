// A connection to an SQLite file, which runs the named statements of journal.sql.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "service/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace threadmill::service::journal {

// The value of `@name`. It does not own its bytes.
struct Argument {
  using Value = std::variant<std::monostate, std::int64_t, double, std::string_view>;

  Argument(const char* key, std::integral auto number)
      : name(key), value(static_cast<std::int64_t>(number)) {}
  Argument(const char* key, std::string_view bytes) : name(key), value(bytes) {}
  Argument(const char* key, std::optional<absl::Time> time)
      : name(key), value(time ? Value(absl::ToUnixNanos(*time)) : Value()) {}
  Argument(const char* key, std::optional<double> number)
      : name(key), value(number ? Value(*number) : Value()) {}

  const char* name;
  Value value;
};

// Each call reads the next column. NULL reads as 0, as empty or as nothing.
class Row {
 public:
  explicit Row(sqlite3_stmt& statement) : statement_(statement) {}

  std::int64_t Integer();
  int Int() { return static_cast<int>(Integer()); }
  bool Bool() { return Integer() != 0; }
  std::string Bytes();
  std::optional<absl::Time> Time();
  std::optional<double> Real();

 private:
  sqlite3_stmt& statement_;
  int column_ = 0;
};

// An error is DATA_LOSS if the file is damaged, and RESOURCE_EXHAUSTED if the disk took no more
// bytes. For one thread at a time.
class Connection {
 public:
  enum class Mode : std::uint8_t { kRead, kWrite };
  using Arguments = std::initializer_list<Argument>;

  // The file must exist. Closing the connection changes nothing in it, until `CheckpointOnClose`.
  static absl::StatusOr<Connection> Open(const std::string& path, Mode mode);
  void CheckpointOnClose();

  // Each call of one statement must give the same arguments in the same order. An error from
  // `visit` ends the query.
  absl::Status Query(std::string_view name, Arguments arguments,
                     absl::FunctionRef<absl::Status(Row&)> visit);
  absl::Status Run(std::string_view name, Arguments arguments = {});
  // For several statements under one name.
  absl::Status RunScript(std::string_view name);

 private:
  struct Closer {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  struct Prepared {
    std::unique_ptr<sqlite3_stmt, Closer> statement;
    std::vector<int> places;  // Of its arguments.
  };

  absl::StatusOr<Prepared*> Prepare(std::string_view name, Arguments arguments);
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, Closer> database_;
  absl::node_hash_map<std::string_view, Prepared> prepared_;
};

}  // namespace threadmill::service::journal
