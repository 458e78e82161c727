/*
 * The pool's protocol: submit, start, park, wake, retire, pause, resize, remove and shut down. This
 * file has the pool's users and what they may expect; the two that it includes mirror the code.
 *
 * Each atomic block is one section under the pool's lock. Submitters race with the threads and
 * with shutdowns, in every configuration that `init` can pick. Any task or callback may block, any
 * task may throw, any thread may fail to start, and any keep-alive may run out or not. What a
 * thread does after it unlocks (setting an event, calling the factory, a last hook) may be delayed
 * for any time. -DPAUSE, -DRESIZE and -DREMOVE each allow any number of those calls as well.
 *
 * Left out: reservations, waiting for room, adaptive limits and custom queues, kThreadsFirst,
 * growth for a thread in a callback, kDiscardOldest, TakeNextIf, slots, prestarting, and changes to other
 * settings. event.pml checks the futex word behind `wake`. Each -DNO_... takes out one safeguard,
 * and `check` expects an error then.
 */

#ifndef TASKS
#define TASKS 4
#endif
#ifndef THREADS
#define THREADS 2
#endif

#include "pool_core.pml"
#include "pool_threads.pml"

/* What must hold when nothing can move, even if user code is blocked. */
#define NoLostWakeUp (searching == 0 && (queued == 0 || parked_count == 0 || paused))
#define NoIdleSurplus (parked_count == 0 || threads <= max_size)
#define BacklogHasThreads (!MayGrowTo(core_size) || queued <= AvailableThreads || start_failed)
/* And if none is. */
#define NoStrandedTask (ended + (paused -> queued : 0) == TASKS)
#define Terminated (state == TIDYING)
/* And if no keep-alive is running either. One thread may stay for a paused pool's queue. */
#define ShrunkToCore (threads <= core_size || (threads == 1 && queued > 0))

bit shutdown_due;

inline PickSizes() {
  select (max_size : 1 .. THREADS);
  select (core_size : 0 .. max_size) /* allow_core_timeout retires threads as 0 does. */
}

/* Any number of calling threads. They shut the pool down when due, if `Operator` has not. */
proctype Callers() {
end:
  do
  :: atomic { submitted < TASKS -> Offer() }
  :: atomic { shutdown_due && state == RUNNING -> Shutdown(SHUTDOWN) }
  :: atomic { shutdown_due && state == RUNNING -> Shutdown(STOP) }
  /* After on_thread_exit or on_shutdown. */
  :: atomic { pending_hooks -> pending_hooks = false; Rebalance() }
  od
}

/*
 * Calls that may come at any moment, or never. It may stop after any of them, so that a later call
 * cannot hide what an earlier one left undone. Until then a run may go on for ever, hence the
 * label. A run that is endless without such calls is found once it has stopped.
 */
proctype Operator() {
progress:
  do
  :: atomic { state == RUNNING -> Shutdown(SHUTDOWN) }
  :: atomic { state < STOP -> Shutdown(STOP) }
#ifdef PAUSE
  :: atomic { paused = !paused; Reconfigured() }
#endif
#ifdef RESIZE
  :: atomic { PickSizes(); Reconfigured() }
#endif
#if defined(PAUSE) && defined(RESIZE)
  :: atomic { paused = !paused; PickSizes(); Reconfigured() }
#endif
#ifdef REMOVE
  :: atomic { queued > 0 -> Remove() }
#endif
  :: break
  od
}

init {
  byte worker;
  atomic {
    PickSizes();
    if
    :: capacity = 0
    :: capacity = 1
    :: capacity = TASKS /* As good as unbounded. */
    fi;
    for (worker : 0 .. THREADS - 1) {
      run Worker(worker);
      run Waker(worker)
    }
    run Callers();
    run Operator()
  }
  /* `timeout` holds only when no other process can move. */
  do
  :: atomic {
       timeout;
       assert(NoLostWakeUp);
       assert(NoIdleSurplus);
       assert(BacklogHasThreads);
       if
       :: blocked > 0 -> release = true
       :: blocked == 0 && state == RUNNING -> assert(NoStrandedTask); shutdown_due = true
       :: blocked == 0 && state == RUNNING -> /* Or the keep-alives run out first. */
          for (i : 0 .. THREADS - 1) {
            j = j + (deadline[i] != NEVER);
            deadline[i] = (deadline[i] == NEVER -> NEVER : KEEP_ALIVE)
          }
          if
          :: j == 0 -> assert(ShrunkToCore); shutdown_due = true
          :: else -> j = 0
          fi;
          i = 0
       :: else -> break
       fi
     }
  od;
  assert(Terminated);
  assert(ended == TASKS)
}
