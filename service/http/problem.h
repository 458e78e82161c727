// Errors as `application/problem+json`.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "service/http/exchange.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

struct Problem {
  int status;
  std::string reason;
  std::string detail;
  const v1::Task* task = nullptr;
};

void RespondWith(Exchange& exchange, const Problem& problem);
void RespondWith(Exchange& exchange, const absl::Status& refusal);
// For a task that has ended without success.
Problem ProblemOf(const v1::Task& task);

int HttpStatusOf(const absl::Status& refusal);
const char* StatusPhrase(int status);
// The headers that say more of a refusal, in either kind of error body.
void AddRefusalHeaders(Exchange& exchange, const absl::Status& refusal);

inline constexpr const char* kTaskIdField = "Threadmill-Task-Id";

}  // namespace threadmill::service
