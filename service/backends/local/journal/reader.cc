#include "service/backends/local/journal/reader.h"

#include <fcntl.h>

namespace threadmill::service::journal {

absl::StatusOr<std::optional<TaskRow>> Reader::ReadTask(std::uint64_t number,
                                                        JournalFile::Wanted wanted) {
  std::optional<TaskRow> row;
  {
    const Lock lock(mutex_);
    ASSIGN_OR_RETURN(row, file_.ReadTask(number, wanted));
  }
  if (row && wanted.payload) RETURN_IF_ERROR(AttachPayload(*row));
  return row;
}

absl::Status Reader::AttachPayload(TaskRow& row) const {
  const std::int64_t size = row.summary.payload_file_size;
  if (size == 0) return absl::OkStatus();
  if (row.is_upload) {
    row.request.payload_file = Upload(row.summary.number, size, row.summary.client);
    return absl::OkStatus();
  }
  const std::string path = folder_.PathOf({row.summary.number, Content::kPayload});
  ASSIGN_OR_RETURN(row.request.payload, ReadFile(path, size));
  if (std::ssize(row.request.payload) == size) return absl::OkStatus();
  return absl::DataLossError(path + " is cut short");
}

std::shared_ptr<const PayloadFile> Reader::Upload(std::uint64_t number, std::int64_t size,
                                                  const std::string& client) const {
  return std::make_shared<PayloadFile>(PayloadFile{std::make_shared<SpoolFile>(
      spool_.Of(client), folder_.PathOf({number, Content::kPayload}), size)});
}

absl::StatusOr<std::shared_ptr<SpoolFile>> Reader::OpenOutput(const Summary& task) const {
  if (task.output_file_size == 0) return nullptr;
  ASSIGN_OR_RETURN(Fd file, Fd::Open(folder_.PathOf({task.number, Content::kOutput}), O_RDONLY));
  return std::make_shared<SpoolFile>(std::move(file), task.output_file_size);
}

}  // namespace threadmill::service::journal
