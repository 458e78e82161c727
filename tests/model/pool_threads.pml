/* For pool.pml: a pool thread's life. The names are those of executor/src/pool_threads.cc. */

#define NEVER 0
#define KEEP_ALIVE 1
#define DISTANT_KEEP_ALIVE 2 /* Only `init` lets it run out, so it cannot hide a lost wake-up. */
#define TRIM 3

mtype = {EndTask, OnDone, AwaitTask, Park, ParkBlindly};

byte deadline[THREADS] = NEVER;
bit trimmed; /* Once, a thread may leave its sleep to give the queue's memory back. */
byte blocked;
bit release;

#define CanPop (queued > 0 && !paused && Surplus == 0)
/* RetirementTime is not kNever. */
#define MayTimeOut (threads > core_size && !(threads == 1 && queued > 0))

/* User code may wait for something else, and so for as long as anything else can move. */
inline MayBlock() {
  if
  :: skip
  :: blocked++; release; release = false; blocked--
  fi
}

inline TakeTask() {
  assert(!paused);
  assert(threads <= max_size);
  queued--
}

/* The deferred work of setting a claimed thread's event. The thread must still be waiting. */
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
  bit expired; /* It has just slept until its keep-alive ran out. */
end:
  do
  /* StartThread, once the factory has answered. */
  :: atomic {
       activity[self] == StartingWithTask;
       activity[self] = Busy;
       Rebalance();
       at = EndTask;
       MayBlock()
     }
  :: atomic {
       activity[self] == Starting;
       activity[self] = InSlowCode;
       idle_threads++;
       Rebalance();
       at = AwaitTask;
       MayBlock() /* on_thread_start */
     }
  :: atomic { /* The factory failed: QueueForExistingThread. */
       activity[self] == Starting || activity[self] == StartingWithTask;
       j = (activity[self] == StartingWithTask);
       activity[self] = Unused;
       threads--;
       start_failed = threads < core_size;
       if
       :: threads == 0 && !paused -> ended = ended + queued + j; queued = 0
       :: (threads > 0 || paused) && state == RUNNING && HasRoom -> queued = queued + j
       :: else -> ended = ended + j
       fi;
       j = 0;
       Rebalance()
     }

  /* Work. TakeFromLane does without the pool's lock, and may miss a task that is there. */
  :: atomic { at == EndTask && lane_open && queued > 0 -> ended++; TakeTask(); MayBlock() }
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
       :: !OutOfWork && threads < max_size -> AddThread(Starting)
       :: else
       fi;
       Rebalance();
       at = Unused
     }

  :: atomic {
       at == AwaitTask;
       MarkIdle(self, InSlowCode);
       if
       :: CanPop ->
          TakeTask();
          idle_threads--;
          Move(self, Busy);
          at = EndTask
       /* A keep-alive may have run out at any look, whether or not the thread slept until then. */
       :: !CanPop && (Surplus > 0 || OutOfWork || MayTimeOut) ->
          Retire(self);
          at = Unused
       :: !CanPop && !(Surplus > 0 || OutOfWork || (MayTimeOut && expired)) ->
          if
          :: MayTimeOut -> deadline[self] = KEEP_ALIVE
          :: MayTimeOut -> deadline[self] = DISTANT_KEEP_ALIVE
          :: !trimmed -> trimmed = true; deadline[self] = TRIM
          :: !MayTimeOut
          fi;
#ifdef NO_RECHECK
          at = ParkBlindly
#else
          PushParked(self);
          at = Park
#endif
       fi;
       expired = false;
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

  :: atomic { at == Park && wake[self] -> deadline[self] = NEVER; at = AwaitTask }
  :: atomic { /* Its deadline came. If the thread was claimed meanwhile, it waits on. */
       at == Park && (deadline[self] == KEEP_ALIVE || deadline[self] == TRIM);
       expired = expired || deadline[self] == KEEP_ALIVE;
       deadline[self] = NEVER;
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
