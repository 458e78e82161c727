// Preloaded, it appends a line to the file FILE_CALLS for each call that opens, creates or reads a
// file: the thread's name, the function and the path.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int record = -1;

__attribute__((constructor)) static void OpenRecord(void) {
  record = syscall(SYS_openat, AT_FDCWD, getenv("FILE_CALLS"),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static void Record(const char* function, const char* path) {
  char thread[16] = "";
  char line[512];
  prctl(PR_GET_NAME, thread);
  const int size = snprintf(line, sizeof(line), "%s %s %.400s\n", thread, function, path);
  if (record >= 0 && write(record, line, size) != size) abort();
}

int open(const char* path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  const int mode = va_arg(list, int);
  va_end(list);
  Record("open", path);
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkostemp(char* path, int flags) {
  Record("mkostemp", path);
  return ((int (*)(char*, int))dlsym(RTLD_NEXT, "mkostemp"))(path, flags);
}

ssize_t pread(int fd, void* bytes, size_t size, off_t offset) {
  Record("pread", "-");
  return syscall(SYS_pread64, fd, bytes, size, offset);
}
