// Between attempts and the messages of WorkerService.
#pragma once

#include <cstdint>
#include <string>

#include "service/handlers/handler.h"
#include "threadmill/v1/worker.pb.h"

namespace threadmill::service {

inline constexpr std::int64_t kLargestWorkerMessage = 4 * kMiB;
inline constexpr int kMostWorkerSlots = 65'536;

// An error from these two names the field.
absl::Status CheckHello(const v1::Hello& hello);
absl::Status CheckSlots(const v1::Slots& slots);

// Its host and a digest of its id. Others may see that, and cannot pass for the worker with it.
std::string WorkerNameOf(const v1::Hello& hello);
// A worker's text, fit for a label or a terminal.
std::string ShownText(const std::string& text);

// All but the handle, the stamp, the batch and the payload.
void ToWire(const Attempt& attempt, v1::Assignment& assignment);
Failure FromWire(const v1::AttemptError& error);

}  // namespace threadmill::service
