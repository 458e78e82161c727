// A tree of settings in which every value knows where it was written.
#pragma once

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// Thrown within service/config, and caught at its edge.
struct ConfigError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The `As` methods throw an error that names the place, the key and what is allowed.
struct Node {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  // "<origin>: <path> <what>".
  std::string Describe(const std::string& what) const;

  template <typename... Parts>
  [[noreturn]] void Fail(const Parts&... parts) const {
    throw ConfigError(Describe(absl::StrCat(parts...)));
  }

  // The value of `result`, whose error reads on from this node's name.
  template <typename T>
  T Check(absl::StatusOr<T> result) const {
    if (!result.ok()) Fail(result.status().message());
    return *std::move(result);
  }

  const std::string& AsText() const;
  bool AsBool() const;
  std::int64_t AsInteger(std::int64_t least,
                         std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  int AsInt(int least, int most = std::numeric_limits<int>::max()) const {
    return static_cast<int>(AsInteger(least, most));
  }
  Duration AsDuration() const;
  Duration AsPositiveDuration() const;
  std::int64_t AsSize(std::int64_t least,
                      std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  // A lone value counts as a list of one.
  std::vector<Node> AsList() const;
  // Nothing counts as an empty map.
  const std::vector<Node>& AsMap() const;

  // The position of the value among `names`, in any letter case and with "-" for "_".
  std::size_t AsChoice(const std::vector<std::string>& names) const;
  template <typename Enum>
  Enum AsEnum(const std::vector<std::string>& names) const {
    return static_cast<Enum>(AsChoice(names));
  }
  bool Is(const std::string& word) const;

  // The entry of this map that `Section` would find under `name`, or null.
  const Node* Find(const std::string& name) const;
  // The same, made if it is missing.
  Node& Entry(const std::string& name);
  // The entry for something that the user named, whose letter case therefore counts. It is made if
  // it is missing.
  Node& NamedEntry(const std::string& name);
  std::string PathTo(const std::string& name) const;

  Kind kind = Kind::kNull;
  std::string key = {};     // In its parent map.
  std::string path = {};    // "pools.render.max_size"
  std::string origin = {};  // "pools.yaml:7" or "--max-size"
  std::string text = {};
  std::vector<Node> children = {};
  int merge = 0;  // Which of its parent's `<<` merges brought it, from 1; 0 if none.
};

// A map whose keys are fixed. They may be written in any letter case, and with "-" for "_".
class Section {
 public:
  // Throws if `node` has a key that is not among `keys`, or has one twice.
  Section(const Node& node, const std::vector<std::string>& keys);

  // Null if the key is absent.
  const Node* operator[](const std::string& key) const { return node_.Find(key); }

 private:
  const Node& node_;
};

// How a fixed word is compared.
std::string Canonical(const std::string& word);

// Expands anchors and `<<` merges. Throws `ConfigError` on bad syntax or a duplicate key.
Node ParseYaml(const std::string& text, const std::string& file_name);

}  // namespace threadmill::service
