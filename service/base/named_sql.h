// The named statements of SQL files.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace threadmill::service {

// A statement runs from its line "-- name: NAME" to the next such line. Thread-safe.
class NamedSql {
 public:
  NamedSql(std::initializer_list<std::string_view> texts);

  // Without its comment lines and its last semicolon, and with each `{NAME}` replaced by the
  // statement of that name.
  std::string TextOf(std::string_view name) const;

 private:
  std::map<std::string, std::string> statements_;  // By "{NAME}".
};

}  // namespace threadmill::service
