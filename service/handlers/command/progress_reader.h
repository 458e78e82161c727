// Finds a command's progress in its log.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "re2/re2.h"
#include "service/model/task_output.h"

namespace threadmill::service {

class ProgressReader {
 public:
  // With one group, that is a percentage. With two, they are what is done and the total.
  explicit ProgressReader(const RE2& pattern) : pattern_(pattern) {}

  // The progress of the last line that matches, among those that `bytes` complete.
  std::optional<Progress> Read(std::string_view bytes);

 private:
  std::optional<Progress> Match() const;

  const RE2& pattern_;
  std::string line_;
};

}  // namespace threadmill::service
