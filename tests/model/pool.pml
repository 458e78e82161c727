/*
 * The pool's protocol: submit, start, park, wake, retire and shut down.
 *
 * The names are those of executor/src/admission_rule.h and pool_{admission,threads,lifecycle}.cc,
 * and each atomic block is one section under the pool's lock. Submitters race with the threads and
 * with shutdowns, in every configuration that `init` can pick. Any task or callback may block, any
 * task may throw, any thread may fail to start, and any keep-alive may run out or not. What a
 * thread does after it unlocks (setting an event, calling the factory, a last hook) may be delayed
 * for any time.
 *
 * Left out: pause, resizing, removal, reservations and waiting for room. event.pml checks the futex
 * word behind `wake`. Each -DNO_... takes out one safeguard, and `check` expects an error then.
 */

#ifndef TASKS
#define TASKS 4
#endif
#ifndef THREADS
#define THREADS 2
#endif

#define RUNNING 0
#define SHUTDOWN 1
#define STOP 2
#define TIDYING 3

#define NEVER 0
#define KEEP_ALIVE 1
#define TRIM 2

mtype = {Unused, Starting, StartingWithTask, Busy, Searching, Parked, InSlowCode};
mtype = {EndTask, OnDone, AwaitTask, Park, ParkBlindly};

byte core_size, max_size, capacity;

byte state = RUNNING;
byte threads, idle_threads, searching, pending_hooks, queued;
byte parked[THREADS], parked_count; /* The idle stack. */
mtype activity[THREADS] = Unused;
bit claimed[THREADS]; /* Some thread has yet to set `wake`. */
bit wake[THREADS];

byte submitted;
byte ended; /* Tasks that were run, returned, refused or dropped. */
byte blocked;
bit release, shutdown_due;
bit trimmed; /* Once, a thread may leave its sleep to give the queue's memory back. */

hidden byte i, j; /* Scratch, within one atomic block. */

#define OutOfWork (state > SHUTDOWN || (state == SHUTDOWN && queued == 0))
#define HasRoom (queued < capacity + idle_threads)
#define NeedsSearcher (searching == 0 && parked_count > 0)

/* What must hold when nothing can move. */
#define NoLostWakeUp (searching == 0 && (queued == 0 || parked_count == 0))
#define NoStrandedTask (ended == TASKS)
#define Terminated (state == TIDYING)

inline Move(worker, next) {
  if
  :: activity[worker] == Searching -> searching--
  :: activity[worker] == Parked ->
     j = 0;
     for (i : 0 .. parked_count - 1) {
       parked[j] = parked[i];
       j = j + (parked[i] != worker)
     }
     parked_count--;
     parked[parked_count] = 0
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

inline MarkIdle(worker, next) {
  idle_threads = idle_threads + (activity[worker] == Busy);
  Move(worker, next)
}

inline AddThread(kind) {
  threads++;
  i = 0;
  do
  :: activity[i] != Unused -> i++
  :: else -> break
  od;
  activity[i] = kind
}

inline Retire(worker) {
  threads--;
  idle_threads--;
  pending_hooks++;
  activity[worker] = Unused;
  wake[worker] = false
}

inline Rebalance() {
#ifndef NO_RELAY
  if
  :: queued > 0 && NeedsSearcher -> Claim()
  :: else
  fi;
#endif
#ifndef NO_WAKE_AT_SHUTDOWN
  do
  :: OutOfWork && parked_count > 0 -> Claim()
  :: else -> break
  od;
#endif
  state = (OutOfWork && threads == 0 && pending_hooks == 0 -> TIDYING : state);
  assert(threads <= max_size && idle_threads <= threads && (threads > 0 || queued == 0))
}

inline Offer() {
  submitted++;
  if
  :: state != RUNNING -> ended++
  :: state == RUNNING && (threads < core_size || threads == 0) -> AddThread(StartingWithTask)
  :: else ->
     if
     :: HasRoom ->
        queued++;
        if
        :: NeedsSearcher -> Claim()
        :: else
        fi
     :: !HasRoom && threads < max_size -> AddThread(StartingWithTask)
     :: else -> ended++
     fi
  fi
}

inline Shutdown(target) {
  state = target;
  pending_hooks++;
  if
  :: target == STOP -> ended = ended + queued; queued = 0
  :: else
  fi;
  Rebalance()
}

/* User code may wait for something else, and so for as long as anything else can move. */
inline MayBlock() {
  if
  :: skip
  :: blocked++; release; release = false; blocked--
  fi
}

/* Any number of calling threads. A shutdown comes at any moment, or only when due. */
proctype Callers(bit early_shutdown, stop_follows) {
end:
  do
  :: atomic { submitted < TASKS -> Offer() }
  :: atomic { (early_shutdown || shutdown_due) && state == RUNNING -> Shutdown(SHUTDOWN) }
  :: atomic { (early_shutdown || shutdown_due) && state == RUNNING -> Shutdown(STOP) }
  :: atomic { stop_follows && state == SHUTDOWN -> Shutdown(STOP) }
  :: atomic { pending_hooks > 0 -> pending_hooks--; Rebalance() } /* After on_thread_exit or on_shutdown. */
  od
}

/* The deferred work of setting a claimed thread's event. That thread must still be waiting for it. */
proctype Waker(byte worker) {
end:
  do
  :: atomic {
       claimed[worker];
       assert(activity[worker] == Searching);
       claimed[worker] = false;
       wake[worker] = true
     }
  od
}

proctype Worker(byte self) {
  mtype at = Unused; /* What the thread does next. */
  byte deadline = NEVER;
  bit expired;
end:
  do
  /* StartThread, once the factory has answered. */
  :: atomic {
       activity[self] == StartingWithTask;
       activity[self] = Busy;
       at = EndTask;
       MayBlock()
     }
  :: atomic {
       activity[self] == Starting;
       activity[self] = InSlowCode;
       idle_threads++;
       at = AwaitTask;
       MayBlock() /* on_thread_start */
     }
  :: atomic { /* The factory failed: QueueForExistingThread. */
       activity[self] == Starting || activity[self] == StartingWithTask;
       j = (activity[self] == StartingWithTask);
       activity[self] = Unused;
       threads--;
       if
       :: threads == 0 -> ended = ended + queued + j; queued = 0
       :: threads > 0 && state == RUNNING && HasRoom -> queued = queued + j
       :: else -> ended = ended + j
       fi;
       Rebalance()
     }

  /* Work. TakeFromLane does without the pool's lock, and may miss a task that is there. */
  :: atomic { at == EndTask && queued > 0 -> ended++; queued--; MayBlock() }
  :: atomic { at == EndTask -> ended++; at = AwaitTask }
  :: atomic { at == EndTask -> ended++; MarkIdle(self, Searching); Rebalance(); at = OnDone }
  :: atomic { at == OnDone -> at = AwaitTask }
  :: atomic { at == OnDone -> Move(self, InSlowCode); Rebalance(); at = AwaitTask; MayBlock() }
  :: atomic { /* The task threw: ReplaceThread. */
       at == EndTask;
       ended++;
       MarkIdle(self, InSlowCode);
       Retire(self);
       if
       :: !OutOfWork -> AddThread(Starting)
       :: else
       fi;
       Rebalance();
       at = Unused
     }

  :: atomic {
       at == AwaitTask;
       MarkIdle(self, InSlowCode);
       if
       :: queued > 0 ->
          queued--;
          idle_threads--;
          Move(self, Busy);
          expired = false;
          at = EndTask
       :: queued == 0 && (OutOfWork || (expired && threads > core_size)) ->
          Retire(self);
          expired = false;
          at = Unused
       :: else ->
          /* A time-out must not hide a lost wake-up, so the thread may also sleep for good. */
          if
          :: threads > core_size -> deadline = KEEP_ALIVE
          :: !trimmed -> trimmed = true; deadline = TRIM
          :: skip
          fi;
#ifdef NO_RECHECK
          at = ParkBlindly
#else
          PushParked(self);
          at = Park
#endif
       fi;
       Rebalance();
       if
       :: at == EndTask -> MayBlock()
       :: else
       fi
     }
#ifdef NO_RECHECK
  /* Parks on the strength of a look at the queue that it took earlier. */
  :: atomic { at == ParkBlindly -> PushParked(self); at = Park }
#endif

  :: atomic { at == Park && wake[self] -> deadline = NEVER; at = AwaitTask }
  :: atomic { /* Its deadline came. If the thread was claimed meanwhile, it waits on. */
       at == Park && deadline != NEVER;
       expired = expired || deadline == KEEP_ALIVE;
       deadline = NEVER;
       if
       :: activity[self] == Parked -> Move(self, Searching); at = AwaitTask
#ifdef NO_WAIT_FOR_CLAIMER
       :: else -> at = AwaitTask
#else
       :: else
#endif
       fi
     }
  od
}

init {
  byte worker;
  atomic {
    select (max_size : 1 .. THREADS);
    select (core_size : 0 .. max_size); /* allow_core_timeout retires threads as 0 does. */
    if
    :: capacity = 0
    :: capacity = 1
    :: capacity = TASKS /* As good as unbounded. */
    fi;
    for (worker : 0 .. THREADS - 1) {
      run Worker(worker);
      run Waker(worker)
    }
    if
    :: run Callers(false, false)
    :: run Callers(true, false)
    :: run Callers(true, true)
    fi
  }
  /* `timeout` holds only when no other process can move. */
  do
  :: atomic {
       timeout;
       assert(NoLostWakeUp);
       if
       :: blocked > 0 -> release = true
       :: blocked == 0 && state == RUNNING -> assert(NoStrandedTask); shutdown_due = true
       :: else -> break
       fi
     }
  od;
  assert(NoStrandedTask);
  assert(Terminated)
}
