// What an app says of itself in its worker's first line.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace threadmill::service {

// All but `description` are JSON. A schema is empty if the app gives none.
struct DeclaredFunction {
  bool operator==(const DeclaredFunction&) const = default;

  std::string settings = {};  // An object with the keys of a handler.
  std::string description = {};
  std::string input_schema = {};
  std::string output_schema = {};
  bool takes_files = false;  // A remote worker accepts a payload of any size for it.
};

// Only its shape is checked here. The configuration's readers check the settings.
struct Declaration {
  // An error completes "the worker ...".
  static absl::StatusOr<std::shared_ptr<const Declaration>> Parse(std::string_view first_line);

  bool Has(std::string_view function) const { return functions.contains(function); }
  bool operator==(const Declaration&) const = default;

  std::map<std::string, DeclaredFunction, std::less<>> functions = {};
  std::map<std::string, std::string> schedules = {};  // Each is a JSON object.
  std::string concurrency = {};                       // JSON, or empty.
};

// By the app's name.
using Declarations = std::map<std::string, std::shared_ptr<const Declaration>>;

}  // namespace threadmill::service
