// What /proc tells of other processes. One that has gone, or cannot be read, has nothing to tell.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace threadmill::service {

// The children that this process has adopted as orphans, zombies too.
std::vector<pid_t> AdoptedChildren();

// False only if no process is left of all that the calling thread has started, however it hid. It
// is also true while another thread's child has left an orphan.
bool MayHaveStrayProcesses();

// `roots` and all that descend from them, parents before their children.
std::vector<pid_t> WithDescendants(std::vector<pid_t> roots);

// As `ps` shows it, such as R, S or Z; or 0.
char StateLetter(pid_t pid);

// Of a process and its descendants, in bytes.
struct MemoryUse {
  static MemoryUse Of(pid_t root);

  std::int64_t resident = 0;      // Together.
  std::int64_t largest_data = 0;  // What `RLIMIT_DATA` limits, in the one that has most.
};

// The descriptors under which the process has the file open that this process has as `own_fd`.
std::vector<int> DescriptorsOf(pid_t pid, int own_fd);

}  // namespace threadmill::service
