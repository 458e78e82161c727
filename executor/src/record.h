// How the FIFO queue lays a task out in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "threadmill/task.h"

namespace threadmill::internal {

// A view of one word of header, followed by as many words as the callable needs: none, if it
// captures nothing. The header is the address of the task's `TaskOps`, the size of a record whose
// task was removed, or the mark that ends a chunk.
class Record {
 public:
  static constexpr std::size_t kWord = 8;
  static constexpr std::size_t kMaxSize = kInlineAlignment + kInlineSize;

  // `start` is a multiple of `kWord`.
  explicit Record(std::byte* start) : start_(start) {}

  // These move the task in or out, and return the record's size. `Take` needs an empty `task`.
  std::size_t Put(Task& task) const {
    const TaskOps* ops = std::exchange(task.ops_, nullptr);
    set_header(reinterpret_cast<std::uintptr_t>(ops));
    if (ops->is_plain) return kWord + CopyWords(task.storage_.data(), start_ + kWord, ops->size);
    ops->relocate(task.storage_.data(), AlignedBody());
    return AlignedSize(*ops);
  }

  std::size_t Take(Task& task) const {
    const auto* ops = reinterpret_cast<const TaskOps*>(header());  // NOLINT(*-int-to-ptr)
    task.ops_ = ops;
    if (ops->is_plain) return kWord + CopyWords(start_ + kWord, task.storage_.data(), ops->size);
    ops->relocate(AlignedBody(), task.storage_.data());
    return AlignedSize(*ops);
  }

  // Like `Take`, but leaves a gap that readers can step over.
  void Remove(Task& task) const { set_header(Take(task)); }
  void MarkEndOfChunk() const { set_header(kEndOfChunk); }

  bool holds_task() const { return header() > kMaxSize; }
  bool ends_chunk() const { return header() == kEndOfChunk; }
  std::size_t gap_size() const { return header(); }

 private:
  static constexpr std::uintptr_t kEndOfChunk = 0;

  // For so few words, this beats a call of `memcpy` or of `relocate`. Returns the bytes copied.
  static std::size_t CopyWords(const std::byte* from, std::byte* to, std::size_t size) {
    std::size_t done = 0;
    for (; done < size; done += kWord) std::memcpy(to + done, from + done, kWord);
    return done;
  }

  // A callable that is not plain lives here as an object, so it has a spare word for alignment.
  std::byte* AlignedBody() const {
    return start_ + kInlineAlignment - reinterpret_cast<std::uintptr_t>(start_) % kInlineAlignment;
  }
  static std::size_t AlignedSize(const TaskOps& ops) {
    return kInlineAlignment + (ops.size + kWord - 1) / kWord * kWord;
  }

  std::uintptr_t header() const {
    std::uintptr_t value = 0;
    std::memcpy(&value, start_, sizeof(value));
    return value;
  }
  void set_header(std::uintptr_t value) const { std::memcpy(start_, &value, sizeof(value)); }

  std::byte* start_;
};

}  // namespace threadmill::internal
