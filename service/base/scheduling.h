// How the kernel schedules the pools' threads. Any policy but the default is the operator's, and
// stays.
#pragma once

#include <sched.h>
#include <sys/types.h>

namespace threadmill::service {

// Keeps this thread, when it is woken and no CPU is free, from pushing aside the one that woke it.
// Otherwise a gRPC thread loses its CPU for each task that it offers. Its share of the CPUs is the
// same.
inline void YieldToWaker() {
  const sched_param none = {};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
}

// Undoes that in a child of `server`. It only makes system calls.
inline void ScheduleLike(pid_t server) {
  const sched_param none = {};
  if (sched_getscheduler(server) == SCHED_OTHER) sched_setscheduler(0, SCHED_OTHER, &none);
}

}  // namespace threadmill::service
