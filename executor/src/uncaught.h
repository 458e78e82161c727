// What becomes of exceptions that have no caller to go to.
#pragma once

#include <exception>
#include <functional>
#include <string>

#include "threadmill/internal/catch.h"

namespace threadmill::internal {

std::string Describe(const std::exception_ptr& thrown);

// Passes `thrown` to `handler`. If there is none, or it throws too, writes a line to standard
// error.
void ReportUncaught(const std::exception_ptr& thrown,
                    const std::function<void(std::exception_ptr)>& handler = {});

}  // namespace threadmill::internal
