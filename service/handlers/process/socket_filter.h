// The seccomp filter that keeps a sandboxed program from making sockets. Landlock's own rules cover
// only `bind` and `connect`, and not every protocol.
#pragma once

namespace threadmill::service {

// From now on the calling thread and its children can make only socket pairs, Netlink sockets and,
// if allowed, Unix sockets. It only makes a system call, so a child may use it before `execve`,
// once it has set `no_new_privs`. Returns false with `errno` set.
bool ForbidSockets(bool allows_unix);

}  // namespace threadmill::service
