// Preloaded, it moves a process's wall clock by CLOCK_SKEW seconds. libfaketime would do that, but
// it deadlocks with jemalloc at start-up.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>

static long skew;
static long (*real_syscall)(long, ...);

static long Call(long number, const long* a) {
  if (!real_syscall) real_syscall = dlsym(RTLD_NEXT, "syscall");
  return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

__attribute__((constructor)) static void ReadSkew(void) { skew = atol(getenv("CLOCK_SKEW")); }

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = Call(SYS_clock_gettime, (long[6]){clock, (long)time});
  if (clock == CLOCK_REALTIME) time->tv_sec += skew;
  return result;
}

// Abseil waits until a time on the wall clock, which the kernel must be given unmoved.
long syscall(long number, ...) {
  long a[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; ++i) a[i] = va_arg(list, long);
  va_end(list);
  struct timespec until;
  if (number == SYS_futex && (a[1] & FUTEX_CLOCK_REALTIME) && a[3]) {
    until = *(struct timespec*)a[3];
    until.tv_sec -= skew;
    a[3] = (long)&until;
  }
  return Call(number, a);
}
