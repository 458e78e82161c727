// YAML text into a tree of settings.
#include <map>
#include <utility>

#include <yaml-cpp/yaml.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"
#include "service/base/text.h"
#include "service/config/node.h"

namespace threadmill::service {
namespace {

// Anchors can refer to themselves, or multiply without bound.
constexpr int kMaxDepth = 32;
constexpr int kMaxNodes = 100'000;

constexpr const char* kNoBreakSpace = "\u00a0";

// Throws if a tab or a no-break space stands where YAML needs spaces: in a line's indent, or after
// its key. Only the lines up to `last` count, and the nearest is blamed.
void RejectOddSpace(const std::string& text, const std::string& file_name, int last) {
  static const RE2 kOdd(R"(^(?: *(\t|\xa0)[\s\xa0]*[^\s\xa0#]|[^#'"]*?[:-](\xa0)))");
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (int i = std::min(last, static_cast<int>(lines.size()) - 1); i >= 0; --i) {
    std::string indent;
    if (!RE2::PartialMatch(lines[i], kOdd, &indent)) continue;
    throw ConfigError(absl::StrCat(Printable(file_name), ":", i + 1, ": the line has ",
                                   indent == "\t" ? "a tab" : "a no-break space (U+00A0)",
                                   " where YAML needs plain spaces; replace it"));
  }
}

class Converter {
 public:
  Converter(const std::string& text, std::string file_name)
      : text_(text), file_name_(std::move(file_name)) {}

  std::string Origin(const YAML::Mark& mark) const {
    return mark.is_null() ? file_name_ : absl::StrCat(file_name_, ":", mark.line + 1);
  }

  // Fills in `node`, whose key, path and origin are set.
  Node Convert(const YAML::Node& yaml, Node node, int depth) {
    if (depth > kMaxDepth) node.Fail("is nested too deeply; does an anchor contain itself?");
    if (++nodes_ > kMaxNodes) node.Fail("takes the file past ", kMaxNodes, " values");
    if (yaml.Tag().size() > 1 && yaml.Tag().front() == '!') {
      node.Fail("has the tag ", Quoted(yaml.Tag()),
                "; remove it, or quote text that begins with !");
    }
    if (yaml.IsScalar()) {
      if (yaml.Tag() == "?") RejectNoBreakSpace(yaml);
      node.kind = Node::Kind::kScalar;
      node.text = yaml.Scalar();
    } else if (yaml.IsSequence()) {
      node.kind = Node::Kind::kList;
      for (const YAML::Node& item : yaml) {
        Node child = {.path = absl::StrCat(node.path, "[", node.children.size(), "]"),
                      .origin = Origin(item.Mark())};
        node.children.push_back(Convert(item, std::move(child), depth + 1));
      }
    } else if (yaml.IsMap()) {
      node.kind = Node::Kind::kMap;
      ConvertEntries(yaml, node, depth);
    }
    return node;
  }

 private:
  // YAML takes one for a letter, and so reads a line as something that was not meant.
  void RejectNoBreakSpace(const YAML::Node& scalar) const {
    const std::string& word = scalar.Scalar();
    if (word.starts_with(kNoBreakSpace) ||
        absl::StrContains(word, std::string(":") + kNoBreakSpace)) {
      RejectOddSpace(text_, file_name_, scalar.Mark().line);
    }
  }

  void ConvertEntries(const YAML::Node& yaml, Node& map, int depth) {
    std::map<std::string, std::string> origins;
    std::vector<YAML::Node> merges;
    for (const auto& entry : yaml) {
      const std::string& key = entry.first.Scalar();
      Node child = {.key = key, .path = map.PathTo(key), .origin = Origin(entry.first.Mark())};
      if (!entry.first.IsScalar()) map.Fail("has a key that is not text; quote it");
      RejectNoBreakSpace(entry.first);
      const auto [first, is_new] = origins.emplace(key, child.origin);
      if (!is_new) child.Fail("is a duplicate key; the first is at ", first->second);
      if (key != "<<") {
        map.children.push_back(Convert(entry.second, std::move(child), depth + 1));
      } else if (entry.second.IsSequence()) {
        for (const YAML::Node& item : entry.second) merges.push_back(item);
      } else {
        merges.push_back(entry.second);
      }
    }
    // A map's own keys win over merged ones, and earlier merges over later.
    int number = 0;
    for (const YAML::Node& merge : merges) {
      ++number;
      const Node merged = Convert(merge, {.path = map.path, .origin = origins["<<"]}, depth + 1);
      for (const Node& child : merged.AsMap()) {
        if (origins.emplace(child.key, child.origin).second) {
          map.children.emplace_back(child).merge = number;
        }
      }
    }
  }

  const std::string& text_;
  const std::string file_name_;
  int nodes_ = 0;
};

// yaml-cpp does not end a line at a lone CR, so an opening comment would swallow the whole file.
// Text with a NUL is UTF-16, whose bytes must stay as they are.
std::string WithPlainLineEnds(const std::string& text) {
  if (absl::StrContains(text, '\0')) return text;
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace

Node ParseYaml(const std::string& text, const std::string& file_name) {
  // Taking it for the defaults would have a reload put `echo` in place of the user's handlers.
  if (text.empty())
    throw ConfigError(Printable(file_name) + " is empty; for the defaults, write {}");
  const std::string plain = WithPlainLineEnds(text);
  Converter converter(plain, file_name);
  try {
    Node root = {.origin = file_name};
    for (const YAML::Node& document : YAML::LoadAll(plain)) {
      if (document.IsNull()) continue;
      const Node place = {.origin = converter.Origin(document.Mark())};
      if (root.kind != Node::Kind::kNull) place.Fail("has a second document; remove the ---");
      root = converter.Convert(document, place, 0);
    }
    return root;
  } catch (const YAML::Exception& error) {
    RejectOddSpace(plain, file_name, error.mark.line + 1);
    // The line is not shown, since it may hold a secret.
    throw ConfigError(
        Printable(absl::StrCat(converter.Origin(error.mark), ": not valid YAML: ", error.msg)));
  }
}

}  // namespace threadmill::service
