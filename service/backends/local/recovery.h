// Rebuilding a local backend from what its journal holds.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/local/local_backend.h"

namespace threadmill::service {

// For one thread, before any other uses the backend.
class Recovery final : public journal::Contents {
 public:
  Recovery(LocalBackend& backend, const Config& config) : backend_(backend), config_(config) {}

  void AddResult(journal::Summary result) override;
  void AddUnfinished(journal::TaskRow& task, std::shared_ptr<SpoolFile> output) override;
  bool AddTick(const journal::TickRow& tick) override;

  // Once the backend has its journal. Returns the tasks that need a pool, in the order in which
  // they were queued.
  std::vector<std::shared_ptr<LocalTask>> Finish();

 private:
  void NoteInstance(const journal::Summary& task);
  // Tells the `ForkRunner` of the parents that wait, and of their children.
  void RestoreForks();

  LocalBackend& backend_;
  const Config& config_;
  std::map<std::string, std::uint64_t> first_numbers_;  // By instance.
  std::vector<journal::Summary> results_;
  std::vector<std::pair<absl::Time, std::shared_ptr<LocalTask>>> unfinished_;
  absl::Time latest_creation_ = absl::InfinitePast();
};

}  // namespace threadmill::service
