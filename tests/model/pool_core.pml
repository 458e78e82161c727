/*
 * For pool.pml: the pool's state, and the steps that are taken under its lock. The names are those
 * of executor/src/{pool_core,admission_rule,idle_stack}.h and pool_{admission,lifecycle}.cc.
 */

#define RUNNING 0
#define SHUTDOWN 1
#define STOP 2
#define TIDYING 3

mtype = {Unused, Starting, StartingWithTask, Busy, Searching, Parked, InSlowCode};

byte core_size, max_size, capacity;
bit paused;

byte state = RUNNING;
byte threads, idle_threads, searching, queued;
/* A flag for the count, which resizing could raise without end. So the hooks all end together. */
bit pending_hooks;
bit lane_open;
byte parked[THREADS], parked_count; /* The idle stack. */
mtype activity[THREADS] = Unused;
bit claimed[THREADS]; /* Some thread has yet to set `wake`. */
bit wake[THREADS];

/* Records for the assertions. The pool decides nothing by them. */
byte submitted;
byte ended; /* Tasks that were run, returned, removed, refused or dropped. */
bit start_failed; /* That left the pool below core_size, and it has not yet made up for it. */

/* Scratch, and 0 between uses. Not `hidden`: Spin would not restore it on undoing a d_step. */
byte i, j;

#define OutOfWork (state > SHUTDOWN || (state == SHUTDOWN && queued == 0))
#define MayGrowTo(limit) (threads < limit && !paused)
#define Surplus (threads > max_size -> threads - max_size : 0)
#define AvailableThreads (paused || idle_threads < Surplus -> 0 : idle_threads - Surplus)
#define HasRoom (queued < capacity + AvailableThreads)
#define NeedsSearcher (searching == 0 && parked_count > 0)

inline Move(worker, next) {
  if
  :: activity[worker] == Searching -> searching--
  :: activity[worker] == Parked ->
     for (i : 0 .. parked_count - 1) {
       parked[j] = parked[i];
       j = j + (parked[i] != worker)
     }
     parked_count--;
     parked[parked_count] = 0;
     i = 0;
     j = 0
  :: else
  fi;
  activity[worker] = next;
  searching = searching + (next == Searching)
}

inline PushParked(worker) {
  Move(worker, Parked);
#ifndef NO_RESET
  wake[worker] = false;
#endif
  parked[parked_count] = worker;
  parked_count++
}

inline Claim() {
  parked_count--;
  activity[parked[parked_count]] = Searching;
  searching++;
  claimed[parked[parked_count]] = true;
  parked[parked_count] = 0
}

inline WakeAll() {
  do
  :: parked_count > 0 -> Claim()
  :: else -> break
  od
}

inline MarkIdle(worker, next) {
  idle_threads = idle_threads + (activity[worker] == Busy);
  Move(worker, next)
}

inline AddThread(kind) {
  assert(threads < max_size);
  threads++;
  start_failed = start_failed && threads < core_size;
  do
  :: activity[i] != Unused -> i++
  :: else -> break
  od;
  activity[i] = kind;
  i = 0
}

inline Retire(worker) {
  threads--;
  idle_threads--;
  pending_hooks = true;
  activity[worker] = Unused;
  wake[worker] = false
}

inline Rebalance() {
  d_step {
#if defined(NO_LANE_CLOSED_BY_PAUSE)
    lane_open = threads <= max_size;
#elif defined(NO_LANE_CLOSED_BY_SURPLUS)
    lane_open = !paused;
#else
    lane_open = !paused && threads <= max_size;
#endif
    if
#ifndef NO_THREAD_FOR_QUEUE
    :: !paused && queued > 0 && threads == 0 -> AddThread(Starting)
#endif
#ifndef NO_RELAY
    :: !paused && queued > 0 && NeedsSearcher -> Claim()
#endif
    :: else
    fi;
#ifndef NO_WAKE_AT_SHUTDOWN
    if
    :: OutOfWork -> WakeAll()
    :: else
    fi;
#endif
    state = (OutOfWork && threads == 0 && !pending_hooks -> TIDYING : state);
    assert(idle_threads <= threads);
    assert(threads > 0 || queued == 0 || paused)
  }
}

inline StartThreadsForBacklog() {
  d_step {
#ifndef NO_WAKE_FOR_SETTINGS
    WakeAll();
#endif
#ifndef NO_THREADS_FOR_BACKLOG
    j = AvailableThreads;
    do
    :: j < queued && MayGrowTo(core_size) -> AddThread(Starting); j++
    :: else -> break
    od;
    j = 0;
#endif
    start_failed = false
  }
}

inline Offer() {
  submitted++;
  if
  :: state != RUNNING -> ended++; Rebalance()
  :: state == RUNNING && (MayGrowTo(core_size) || MayGrowTo(1)) ->
     AddThread(StartingWithTask);
     Rebalance()
  :: else ->
     if
     :: HasRoom -> /* TryQueue, which does not rebalance. */
        queued++;
        if
        :: NeedsSearcher && !paused -> Claim()
        :: else
        fi
     :: !HasRoom && MayGrowTo(max_size) -> AddThread(StartingWithTask); Rebalance()
     :: else -> ended++; Rebalance()
     fi
  fi
}

/* Of a task that is still queued. */
inline Remove() {
  queued--;
  ended++;
#ifndef NO_WAKE_AT_REMOVE
  if
  :: paused && queued == 0 -> WakeAll()
  :: else
  fi;
#endif
  Rebalance()
}

/* What Reconfigure does once it has stored the new settings. */
inline Reconfigured() {
  paused = paused && state == RUNNING;
  StartThreadsForBacklog();
  Rebalance()
}

inline Shutdown(target) {
  state = target;
  pending_hooks = true;
  if
  :: target == STOP -> ended = ended + queued; queued = 0
  :: else
  fi;
#ifndef NO_RESUME_AT_SHUTDOWN
  if
  :: paused -> paused = false; StartThreadsForBacklog()
  :: else
  fi;
#endif
  Rebalance()
}
