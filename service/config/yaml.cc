#include "service/config/yaml.h"

#include <map>
#include <utility>

#include <yaml-cpp/yaml.h>

#include "service/base/text.h"

namespace threadmill::service {
namespace {

// Anchors can refer to themselves, or multiply without bound.
constexpr int kMaxDepth = 32;
constexpr int kMaxNodes = 100'000;

class Converter {
 public:
  explicit Converter(std::string file_name) : file_name_(std::move(file_name)) {}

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
  void ConvertEntries(const YAML::Node& yaml, Node& map, int depth) {
    std::map<std::string, std::string> origins;
    std::vector<YAML::Node> merges;
    for (const auto& entry : yaml) {
      const std::string& key = entry.first.Scalar();
      Node child = {.key = key, .path = map.PathTo(key), .origin = Origin(entry.first.Mark())};
      if (!entry.first.IsScalar()) map.Fail("has a key that is not text; quote it");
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
    for (const YAML::Node& merge : merges) {
      const Node merged = Convert(merge, {.path = map.path, .origin = origins["<<"]}, depth + 1);
      for (const Node& child : merged.AsMap()) {
        if (origins.emplace(child.key, child.origin).second) map.children.push_back(child);
      }
    }
  }

  const std::string file_name_;
  int nodes_ = 0;
};

}  // namespace

Node ParseYaml(const std::string& text, const std::string& file_name) {
  Converter converter(file_name);
  try {
    Node root = {.origin = file_name};
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      const Node place = {.origin = converter.Origin(document.Mark())};
      if (root.kind != Node::Kind::kNull) place.Fail("has a second document; remove the ---");
      root = converter.Convert(document, place, 0);
    }
    return root;
  } catch (const YAML::Exception& error) {
    throw ConfigError(
        Printable(absl::StrCat(converter.Origin(error.mark), ": not valid YAML: ", error.msg)));
  }
}

}  // namespace threadmill::service
