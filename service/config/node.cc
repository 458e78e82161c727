#include "service/config/node.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "service/base/text.h"
#include "service/base/units.h"

namespace threadmill::service {

std::string Canonical(const std::string& word) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(word)), {{"-", "_"}});
}

std::string Node::Describe(const std::string& what) const {
  return Printable(absl::StrCat(origin, ": ", path.empty() ? "the file" : path, " ", what));
}

std::string Node::PathTo(const std::string& name) const {
  return absl::StrCat(path, path.empty() ? "" : ".", name);
}

const std::string& Node::AsText() const {
  if (kind == Kind::kNull) Fail("has no value; give one, and quote it if it is empty, ~ or null");
  if (kind != Kind::kScalar) Fail("must be a single value; quote text that begins with { or [");
  if (text.find('\0') != std::string::npos) Fail("holds a NUL character");
  return text;
}

bool Node::Is(const std::string& word) const {
  return kind == Kind::kScalar && Canonical(text) == word;
}

bool Node::AsBool() const {
  if (Is("true") || Is("yes") || Is("on")) return true;
  if (Is("false") || Is("no") || Is("off")) return false;
  Fail("is ", Quoted(AsText()), "; it must be true or false");
}

std::int64_t Node::AsInteger(std::int64_t least, std::int64_t most) const {
  std::int64_t number = 0;
  if (!absl::SimpleAtoi(absl::StrReplaceAll(AsText(), {{"_", ""}}), &number)) {
    Fail("is ", Quoted(text), "; it must be a whole number, in digits");
  }
  if (number < least) Fail("is ", number, "; it must be at least ", least);
  if (number > most) Fail("is ", number, "; it must be at most ", most);
  return number;
}

Duration Node::AsDuration() const { return Check(ParseDuration(AsText())); }

Duration Node::AsPositiveDuration() const {
  if (AsDuration() == Duration()) Fail("must be above 0");
  return AsDuration();
}

std::int64_t Node::AsSize(std::int64_t least, std::int64_t most) const {
  const std::int64_t size = Check(ParseSize(AsText()));
  if (size < least) Fail("is ", Quoted(text), "; it must be at least ", least, "B");
  if (size > most) Fail("is ", Quoted(text), "; it must be at most ", most, "B");
  return size;
}

std::vector<Node> Node::AsList() const {
  if (kind == Kind::kMap) Fail("must be a list, such as [a, b]");
  return kind == Kind::kScalar ? std::vector{*this} : children;
}

const std::vector<Node>& Node::AsMap() const {
  if (kind != Kind::kMap && kind != Kind::kNull) Fail("must be a map of `key: value` entries");
  return children;
}

std::size_t Node::AsChoice(const std::vector<std::string>& names) const {
  const auto found = std::find(names.begin(), names.end(), Canonical(AsText()));
  if (found == names.end()) Fail("is ", Quoted(text), "; choose from ", absl::StrJoin(names, ", "));
  return found - names.begin();
}

const Node* Node::Find(const std::string& name) const {
  for (const Node& child : children) {
    if (Canonical(child.key) == name) return &child;
  }
  return nullptr;
}

Node& Node::NamedEntry(const std::string& name) {
  AsMap();
  kind = Kind::kMap;
  const auto found = std::ranges::find(children, name, &Node::key);
  if (found != children.end()) return *found;
  return children.emplace_back(Node{.key = name, .path = PathTo(name), .origin = origin});
}

Node& Node::Entry(const std::string& name) {
  const Node* const found = Find(name);
  return NamedEntry(found != nullptr ? found->key : name);
}

Section::Section(const Node& node, const std::vector<std::string>& keys) : node_(node) {
  for (const Node& child : node.AsMap()) {
    const std::string key = Canonical(child.key);
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
      child.Fail("is not a key here; the keys are ", absl::StrJoin(keys, ", "));
    }
    const Node* first = (*this)[key];
    if (first != &child && first->merge == child.merge)
      child.Fail("is a duplicate key; the first is at ", first->origin);
  }
}

}  // namespace threadmill::service
