#include "service/cli/task_events.h"

#include <unistd.h>

#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {

namespace {

template <typename Response, typename Stream>
absl::StatusOr<v1::SubmitResult> ReadEvents(const Client& client, grpc::ClientContext& context,
                                            Stream& stream, absl::Status status,
                                            const EventHandler& handle) {
  v1::SubmitResult result;
  for (Response response; status.ok() && stream.Read(&response);) {
    if (response.event().has_task()) *result.mutable_task() = response.event().task();
    status = handle(response.event());
  }
  if (!status.ok()) context.TryCancel();
  const grpc::Status end = stream.Finish();
  RETURN_IF_ERROR(status);
  if (!end.ok()) *result.mutable_refusal() = client.Explain(end, context);
  return result;
}

// It stops early, with no error, if the server has ended the call.
absl::Status SendInput(grpc::ClientReaderWriter<v1::RunRequest, v1::RunResponse>& stream, int input,
                       const std::string& input_name) {
  v1::RunRequest message;
  for (std::string& piece = *message.mutable_payload(); input >= 0;) {
    piece.resize(kMiB);
    const ssize_t count = TEMP_FAILURE_RETRY(read(input, piece.data(), piece.size()));
    if (count < 0) return SystemError(input_name);
    piece.resize(count);
    if (count == 0 || !stream.Write(message)) break;
  }
  stream.WritesDone();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::SubmitResult> CallRun(const Client& client, grpc::ClientContext& context,
                                         const v1::SubmitRequest& request, int input,
                                         const std::string& input_name,
                                         const EventHandler& handle) {
  const auto stream = client.stub().Run(client.AddHeaders(context));
  v1::RunRequest first;
  *first.mutable_request() = request;
  const absl::Status sent =
      stream->Write(first) ? SendInput(*stream, input, input_name) : absl::OkStatus();
  return ReadEvents<v1::RunResponse>(client, context, *stream, sent, handle);
}

absl::StatusOr<v1::SubmitResult> CallWatch(const Client& client,
                                           const v1::WatchTaskRequest& request,
                                           const EventHandler& handle) {
  grpc::ClientContext context;
  const auto stream = client.stub().WatchTask(client.AddHeaders(context), request);
  return ReadEvents<v1::WatchTaskResponse>(client, context, *stream, absl::OkStatus(), handle);
}

}  // namespace threadmill::service
