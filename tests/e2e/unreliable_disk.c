// Preloaded, it stands between the program and the files below the folder DISK_FOLDER. What it does
// depends on which files exist in the folder DISK_CONTROL:
//
//   full       writes fail with ENOSPC
//   failing    syncs fail with EIO
//   synced/    each sync is recorded there, in place of reaching the disk. INODE is a file's bytes,
//              INODE.names is a folder's lines of "NAME INODE", and INODE.pin keeps the number in
//              use
//   forgets    holds an ending of paths whose writes are dropped
//   lies       holds an ending of paths whose syncs are dropped
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t recording = PTHREAD_MUTEX_INITIALIZER;

// Sets `path`, and returns whether it is in the folder.
static int IsOnDisk(int fd, char* path) {
  const char* folder = getenv("DISK_FOLDER");
  char link[32];
  if (folder == NULL) return 0;
  snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
  const ssize_t size = readlink(link, path, PATH_MAX - 1);
  path[size < 0 ? 0 : size] = '\0';
  return strncmp(path, folder, strlen(folder)) == 0;
}

static int OpenControl(const char* name) {
  char path[PATH_MAX];
  snprintf(path, sizeof(path), "%s/%s", getenv("DISK_CONTROL"), name);
  return open(path, O_RDONLY | O_CLOEXEC);
}

// Whether that control file exists, and `path` ends with what it holds.
static int Applies(const char* name, const char* path) {
  char ending[64];
  const int fd = OpenControl(name);
  if (fd < 0) return 0;
  const ssize_t size = read(fd, ending, sizeof(ending));
  close(fd);
  const ssize_t start = (ssize_t)strlen(path) - size;
  return size >= 0 && start >= 0 && memcmp(path + start, ending, size) == 0;
}

static void Pin(int folder, const char* name, ino_t inode, int synced) {
  char pin[32];
  snprintf(pin, sizeof(pin), "%lu.pin", inode);
  linkat(folder, name, synced, pin, 0);
}

static void ListNames(const char* path, int draft, int synced) {
  DIR* folder = opendir(path);
  for (const struct dirent* entry; (entry = readdir(folder)) != NULL;) {
    if (entry->d_type != DT_REG) continue;
    Pin(dirfd(folder), entry->d_name, entry->d_ino, synced);
    dprintf(draft, "%s %lu\n", entry->d_name, entry->d_ino);
  }
  closedir(folder);
}

// It reads through the program's descriptor, since closing another would drop SQLite's locks.
static void CopyBytes(int fd, const char* path, int draft) {
  const int is_readable = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY;
  const int source = is_readable ? fd : open(path, O_RDONLY | O_CLOEXEC);
  for (off_t offset = 0; sendfile(draft, source, &offset, INT_MAX) > 0;) continue;
  if (!is_readable) close(source);
}

static void Record(int fd, const char* path, int synced) {
  struct stat info;
  char name[32];
  if (fstat(fd, &info) != 0) abort();
  pthread_mutex_lock(&recording);
  const int draft = openat(synced, "draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (S_ISDIR(info.st_mode)) {
    ListNames(path, draft, synced);
  } else {
    Pin(AT_FDCWD, path, info.st_ino, synced);
    CopyBytes(fd, path, draft);
  }
  close(draft);
  snprintf(name, sizeof(name), S_ISDIR(info.st_mode) ? "%lu.names" : "%lu", info.st_ino);
  // Replacing a file by a rename would make ext4 write it out at once.
  if (syscall(SYS_renameat2, synced, "draft", synced, name, RENAME_EXCHANGE) != 0 &&
      renameat(synced, "draft", synced, name) != 0) {
    abort();
  }
  unlinkat(synced, "draft", 0);
  pthread_mutex_unlock(&recording);
}

static int Sync(int fd, long call) {
  char path[PATH_MAX];
  if (!IsOnDisk(fd, path)) return (int)syscall(call, fd);
  if (Applies("failing", path)) return errno = EIO, -1;
  if (Applies("lies", path)) return 0;
  const int synced = OpenControl("synced");
  if (synced < 0) return (int)syscall(call, fd);
  Record(fd, path, synced);
  return close(synced);
}

static ssize_t Write(long call, int fd, const void* bytes, size_t size, off_t offset) {
  char path[PATH_MAX];
  if (IsOnDisk(fd, path)) {
    if (Applies("full", path)) return errno = ENOSPC, -1;
    if (Applies("forgets", path)) return (ssize_t)size;
  }
  return syscall(call, fd, bytes, size, offset);
}

int fsync(int fd) { return Sync(fd, SYS_fsync); }
int fdatasync(int fd) { return Sync(fd, SYS_fdatasync); }
ssize_t write(int fd, const void* bytes, size_t size) {
  return Write(SYS_write, fd, bytes, size, 0);
}
ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  return Write(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t offset) {
  return Write(SYS_pwrite64, fd, bytes, size, offset);
}
