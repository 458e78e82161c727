// gRPC's own log, which would otherwise go to standard error in a format of its own.
#pragma once

#include <string>

#include <grpcpp/version_info.h>

#if GRPC_CPP_VERSION_MINOR >= 65  // It logs through abseil.
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#else
#include <grpc/support/log.h>
#endif

namespace threadmill::service {

// From now on, gRPC's messages go to `Receive`, on any thread. A process has one receiver.
template <void (*Receive)(bool is_error, const std::string& message)>
void DivertGrpcLog() {
#if GRPC_CPP_VERSION_MINOR >= 65
  struct Sink final : absl::LogSink {
    Sink() {
      absl::InitializeLog();
      absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
      absl::AddLogSink(this);
    }
    void Send(const absl::LogEntry& entry) override {
      Receive(entry.log_severity() >= absl::LogSeverity::kError, std::string(entry.text_message()));
    }
  };
  [[maybe_unused]] static const Sink* const kSink = new Sink;  // gRPC's threads outlive `main`.
#else
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Receive(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
#endif
}

}  // namespace threadmill::service
