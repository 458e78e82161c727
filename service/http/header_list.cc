#include "service/http/header_list.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {
namespace {

// Such as `text/html;charset="UTF-8";q=0.5`. All is in lower case, and has no quotes.
struct ListItem {
  std::string name;
  std::vector<std::pair<std::string, std::string>> parameters = {};
  double weight = 1;
};

// Returns the text before the first comma or semicolon that is outside quotes, and drops that text
// from `rest`.
std::string TakeWord(std::string_view& rest) {
  std::string word;
  for (bool is_quoted = false; !rest.empty(); rest.remove_prefix(1)) {
    if (!is_quoted && (rest.front() == ',' || rest.front() == ';')) break;
    if (rest.front() == '"') {
      is_quoted = !is_quoted;
      continue;
    }
    if (is_quoted && rest.front() == '\\' && rest.size() > 1) rest.remove_prefix(1);
    word += absl::ascii_tolower(rest.front());
  }
  absl::StripAsciiWhitespace(&word);
  return word;
}

// Takes an item and its comma from `rest`. A weight that is not from 0 to 1 counts as 0.
ListItem TakeItem(std::string_view& rest) {
  ListItem item = {TakeWord(rest)};
  while (rest.starts_with(';')) {
    rest.remove_prefix(1);
    std::pair<std::string, std::string> parameter =
        absl::StrSplit(TakeWord(rest), absl::MaxSplits('=', 1));
    if (parameter.first == "q") {
      const bool is_weight =
          absl::SimpleAtod(parameter.second, &item.weight) && item.weight >= 0 && item.weight <= 1;
      if (!is_weight) item.weight = 0;
    } else if (!parameter.first.empty()) {
      item.parameters.push_back(std::move(parameter));
    }
  }
  if (!rest.empty()) rest.remove_prefix(1);
  return item;
}

std::vector<ListItem> ReadItems(std::string_view header) {
  std::vector<ListItem> items;
  while (!header.empty()) items.push_back(TakeItem(header));
  return items;
}

// How closely a media range names a type.
enum class Closeness : std::uint8_t { kNone, kAnyType, kAnySubtype, kExact };

Closeness ClosenessOf(const ListItem& range, const ListItem& type) {
  for (const auto& parameter : range.parameters) {
    if (std::ranges::count(type.parameters, parameter) == 0) return Closeness::kNone;
  }
  if (range.name == type.name) return Closeness::kExact;
  if (range.name == "*/*") return Closeness::kAnyType;
  return range.name == type.name.substr(0, type.name.find('/')) + "/*" ? Closeness::kAnySubtype
                                                                       : Closeness::kNone;
}

// The weight of the most specific range that matches `type` at least that closely, or else 0.
double WeightOf(const std::vector<ListItem>& ranges, const ListItem& type, Closeness least) {
  std::pair<Closeness, std::size_t> most_specific = {};
  double weight = 0;
  for (const ListItem& range : ranges) {
    const std::pair specificity = {ClosenessOf(range, type), range.parameters.size()};
    if (specificity.first < least || specificity <= most_specific) continue;
    most_specific = specificity;
    weight = range.weight;
  }
  return weight;
}

}  // namespace

bool Lists(std::string_view header, std::string_view item) {
  return std::ranges::count(ReadItems(header), item, &ListItem::name) > 0;
}

bool PrefersEvents(std::string_view accept, std::string_view output_type) {
  static const ListItem kEvents = {"text/event-stream", {{"charset", "utf-8"}}};
  static const ListItem kJson = {"application/json", {{"charset", "utf-8"}}};
  static const ListItem kProblem = {"application/problem+json", {{"charset", "utf-8"}}};
  if (accept.empty() || accept == "*/*") return false;
  const std::vector<ListItem> ranges = ReadItems(accept);
  // A wildcard speaks only of the output, so that it cannot override the output type's own weight.
  return WeightOf(ranges, kEvents, Closeness::kAnyType) >
         std::max({WeightOf(ranges, TakeItem(output_type), Closeness::kAnyType),
                   WeightOf(ranges, kJson, Closeness::kExact),
                   WeightOf(ranges, kProblem, Closeness::kExact)});
}

}  // namespace threadmill::service
