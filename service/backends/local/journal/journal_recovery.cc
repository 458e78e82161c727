// Opening a `data_dir`, and reading what earlier processes left in it.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "service/backends/local/journal/journal.h"
#include "service/base/host.h"
#include "service/base/log.h"

namespace threadmill::service::journal {
namespace {

constexpr int kFileSavers = 4;

std::string DescribeThisServer(const Config& config) {
  return absl::StrCat("process ", getpid(), " on ", HostName(), ", whose address is ",
                      config.listen);
}

absl::Status ExplainOpening(const absl::Status& error, const DataFolder& folder) {
  if (absl::IsAlreadyExists(error)) {
    return Invalid("data_dir ", folder.path(), " is in use by ", error.message(),
                   "; stop that server, or give this one another --data-dir");
  }
  if (absl::IsDataLoss(error)) {
    return Invalid(
        folder.journal_path(), " is damaged: ", error.message(),
        "; it has not been changed. Restore a backup, or move the folder away to start empty");
  }
  if (absl::IsFailedPrecondition(error)) {
    return Invalid(
        folder.journal_path(), " ", error.message(),
        "; it has not been changed. Run the later version, or choose another --data-dir");
  }
  return Invalid("cannot use data_dir ", folder.path(), ": ", error.message(),
                 "; name a folder that the server may write to with --data-dir, or keep tasks only "
                 "in memory with --data-dir none");
}

// Makes the row RUNNING if it lacks that start. Returns whether it did.
bool CatchUp(TaskRow& row, const AttemptStart& start) {
  TaskHandle::Snapshot& snapshot = row.status.snapshot;
  if (IsFinal(snapshot.state) || start.start_count <= snapshot.output.attempt ||
      start.create_time != absl::ToUnixNanos(row.summary.create_time)) {
    return false;
  }
  snapshot.state = TaskState::kRunning;
  snapshot.output.attempt = start.start_count;
  snapshot.attempt_count = start.attempt_count;
  snapshot.start_time = absl::FromUnixNanos(start.start_time);
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(const Config& config,
                                                       const BackendContext& context,
                                                       Contents& contents) {
  auto journal = std::make_unique<Journal>(config.data_dir, context.instance);
  absl::Status opened = journal->OpenFiles(config, context.spool);
  if (opened.ok()) opened = journal->Recover(contents);
  if (!opened.ok()) return ExplainOpening(opened, journal->folder_);
  ASSIGN_OR_RETURN(journal->file_savers_,
                   ThreadPoolExecutor::Create({.core_size = 0,
                                               .max_size = kFileSavers,
                                               .queue_capacity = kUnbounded,
                                               .growth = Growth::kThreadsFirst,
                                               .name = "journal",
                                               .spin_when_idle = false}));
  journal->next_tidying_ = After(kPollInterval);
  RETURN_IF_ERROR(journal->Start("journal"));
  return journal;
}

absl::Status Journal::OpenFiles(const Config& config, Spool& spool) {
  RETURN_IF_ERROR(folder_.Create());
  RETURN_IF_ERROR(folder_.Lock(DescribeThisServer(config)));
  ASSIGN_OR_RETURN(const bool has_journal, folder_.HasJournal());
  if (!has_journal) {
    RETURN_IF_ERROR(folder_.CreateDraft());
    RETURN_IF_ERROR(JournalFile::Create(folder_.draft_path(), instance_));
    RETURN_IF_ERROR(folder_.CommitDraft());
  }
  ASSIGN_OR_RETURN(file_, JournalFile::Open(folder_.journal_path(), Connection::Mode::kWrite));
  ASSIGN_OR_RETURN(identity_, file_->ReadIdentity());
  ASSIGN_OR_RETURN(JournalFile for_reading,
                   JournalFile::Open(folder_.journal_path(), Connection::Mode::kRead));
  reader_ = std::make_shared<Reader>(folder_.path(), std::move(for_reading), spool);
  return absl::OkStatus();
}

// It takes the files that rows name out of `files`, and writes nothing to the journal.
absl::Status Journal::ReadContents(Contents& contents, std::set<FileKey>& files,
                                   std::vector<TaskRow>& started,
                                   std::vector<std::string>& dropped_ticks) {
  ASSIGN_OR_RETURN(const auto starts, starts_.Open(folder_.starts_path()));
  absl::Status missing;
  const auto account_for = [&](const Summary& task) {
    last_number_ = std::max(last_number_, task.number);
    for (const FileKey& file : FilesOf(task)) {
      if (files.erase(file) == 0)
        missing.Update(
            absl::DataLossError("it names " + folder_.PathOf(file) + ", which is missing"));
    }
  };
  RETURN_IF_ERROR(file_->ListResults([&](Summary result) {
    account_for(result);
    contents.AddResult(std::move(result));
  }));
  const auto add_unfinished = [&](TaskRow& row) -> absl::Status {
    account_for(row.summary);
    RETURN_IF_ERROR(missing);
    if (const auto start = starts.find(row.summary.number);
        start != starts.end() && CatchUp(row, start->second)) {
      started.push_back(
          {.summary = row.summary, .request = {}, .status = row.status, .output = {}});
    }
    RETURN_IF_ERROR(reader_->AttachPayload(row));
    ASSIGN_OR_RETURN(std::shared_ptr<SpoolFile> output, reader_->OpenOutput(row.summary));
    contents.AddUnfinished(row, std::move(output));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(file_->ListUnfinished(add_unfinished));
  ASSIGN_OR_RETURN(const std::vector<TickRow> ticks, file_->ListTicks());
  for (const TickRow& row : ticks) {
    if (!contents.AddTick(row)) dropped_ticks.push_back(row.tick.schedule);
  }
  return missing;
}

absl::Status Journal::Recover(Contents& contents) {
  ASSIGN_OR_RETURN(std::set<FileKey> files, folder_.Scan());
  if (!files.empty()) last_number_ = files.rbegin()->first;
  std::vector<TaskRow> started;
  std::vector<std::string> dropped_ticks;
  RETURN_IF_ERROR(ReadContents(contents, files, started, dropped_ticks));

  RETURN_IF_ERROR(file_->BeginWriting());
  // The starts go into the rows before this process overwrites them. The commit also makes durable
  // whatever the last process wrote but did not sync.
  const auto commit = [&]() -> absl::Status {
    RETURN_IF_ERROR(file_->Begin());
    RETURN_IF_ERROR(file_->WriteInstance(instance_));
    for (const TaskRow& row : started)
      RETURN_IF_ERROR(file_->UpdateTask(row.summary.number, row.summary.pool, row.status, ""));
    for (const std::string& name : dropped_ticks) RETURN_IF_ERROR(file_->DeleteTick(name));
    return file_->Commit();
  };
  const absl::Status committed = commit();
  if (committed.ok()) {
    unnamed_files_.assign(files.begin(), files.end());
    if (folder_.Remove(unnamed_files_)) unnamed_files_.clear();
    return absl::OkStatus();
  }
  // A server whose disk is full can still answer calls that wait.
  doubtful_files_.assign(files.begin(), files.end());
  std::vector<Write> nothing;
  OnFailed(nothing, committed);
  return absl::OkStatus();
}

}  // namespace threadmill::service::journal
