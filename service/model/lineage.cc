#include "service/model/lineage.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {
namespace {

template <typename T>
T NumberOrZero(absl::string_view text) {
  T number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

}  // namespace

std::string Lineage::Encode() const {
  if (*this == Lineage()) return "";
  return absl::StrCat(parent_id, " ", root_id, " ", position, " ", level, " ", then_count, " ",
                      plan_size, " ", results_size);
}

Lineage Lineage::Decode(std::string_view text) {
  std::array<absl::string_view, 7> words;
  std::size_t count = 0;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view(text.data(), text.size()), absl::MaxSplits(' ', 6)))
    words.at(count++) = word;
  return {.parent_id = std::string(words[0]),
          .root_id = std::string(words[1]),
          .position = NumberOrZero<int>(words[2]),
          .level = NumberOrZero<int>(words[3]),
          .then_count = NumberOrZero<int>(words[4]),
          .plan_size = NumberOrZero<std::int64_t>(words[5]),
          .results_size = NumberOrZero<std::int64_t>(words[6])};
}

std::int64_t Lineage::NumberInTaskId(std::string_view id) {
  id.remove_prefix(id.rfind('-') + 1);
  return NumberOrZero<std::int64_t>({id.data(), id.size()});
}

}  // namespace threadmill::service
