/*
 * The futex word of executor/src/event.cc: two threads wait while one sets it, and another may end
 * their spinning. Every waiter must return. -DNO_ANNOUNCEMENT sleeps without saying so first.
 */

#define CLEAR 0
#define SLEEPING 1
#define SET 2

byte word = CLEAR;
bit asleep[2];

inline StopSpinning() {
  atomic { word = (word == CLEAR -> SLEEPING : word) }
}

active [2] proctype Waiter() {
  do
  :: word == SET -> break
  :: else ->
#ifdef NO_ANNOUNCEMENT
     atomic { asleep[_pid] = (word != SET) }
#else
     StopSpinning();
     atomic { asleep[_pid] = (word == SLEEPING) } /* FUTEX_WAIT */
#endif
     !asleep[_pid]
  od
}

active proctype Setter() {
  byte was;
  atomic { was = word; word = SET }
  if
  :: was == SLEEPING -> atomic { asleep[0] = false; asleep[1] = false } /* FUTEX_WAKE */
  :: else
  fi
}

active proctype Bystander() {
  if
  :: StopSpinning()
  :: skip
  fi
}

active proctype Judge() {
  timeout;
  assert(!asleep[0] && !asleep[1])
}
