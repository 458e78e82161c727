#include "uncaught.h"

#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "threadmill/thread.h"

namespace threadmill::internal {

std::string Describe(const std::exception_ptr& thrown) {
  std::string text = "an exception that is no std::exception";
  CatchAs<std::exception>(thrown, [&](const std::exception& error) { text = error.what(); });
  return text;
}

void ReportUncaught(const std::exception_ptr& thrown,
                    const std::function<void(std::exception_ptr)>& handler) {
  if (handler && !Catch([&] { handler(thrown); })) return;
  std::cerr << absl::StrCat("threadmill: uncaught exception in thread \"", Thread::CurrentName(),
                            "\": ", absl::Utf8SafeCEscape(Describe(thrown)), "\n");
}

}  // namespace threadmill::internal
