#include "service/handlers/process/socket_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace threadmill::service {
namespace {

// Both are little-endian, so an argument's low half comes first, and neither has `socketcall`.
#if defined(__x86_64__)
constexpr std::uint32_t kNativeArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr std::uint32_t kNativeArchitecture = AUDIT_ARCH_AARCH64;
#else
#error "The socket filter needs this architecture's AUDIT_ARCH value."
#endif

constexpr std::uint32_t kFirstX32Call = 0x40000000;

constexpr sock_filter BpfLoad(std::uint32_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, offset};
}
constexpr sock_filter BpfReturn(std::uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }
// These two run the next instruction if the loaded value passes the test, or fails it.
constexpr sock_filter BpfIf(std::uint16_t test, std::uint32_t value) {
  return {static_cast<std::uint16_t>(BPF_JMP | test), 0, 1, value};
}
constexpr sock_filter BpfUnless(std::uint16_t test, std::uint32_t value) {
  return {static_cast<std::uint16_t>(BPF_JMP | test), 1, 0, value};
}

}  // namespace

bool ForbidSockets(bool allows_unix) {
  constexpr sock_filter kAllow = BpfReturn(SECCOMP_RET_ALLOW);
  constexpr sock_filter kDeny = BpfReturn(SECCOMP_RET_ERRNO | EACCES);
  constexpr sock_filter kNoSuchCall = BpfReturn(SECCOMP_RET_ERRNO | ENOSYS);
  // clang-format off
  std::array filter = {
      // The 32-bit system calls have other numbers, and io_uring makes sockets by itself.
      BpfLoad(offsetof(seccomp_data, arch)),
      BpfUnless(BPF_JEQ, kNativeArchitecture), BpfReturn(SECCOMP_RET_KILL_PROCESS),
      BpfLoad(offsetof(seccomp_data, nr)),
      BpfIf(BPF_JGE, kFirstX32Call),           kNoSuchCall,
      BpfIf(BPF_JEQ, SYS_io_uring_setup),      kNoSuchCall,
      BpfUnless(BPF_JEQ, SYS_socket),          kAllow,
      BpfLoad(offsetof(seccomp_data, args)),
      BpfIf(BPF_JEQ, AF_NETLINK),              kAllow,  // To list the machine's interfaces.
      BpfIf(BPF_JEQ, AF_UNIX),                 allows_unix ? kAllow : kDeny,
      kDeny};
  // clang-format on
  const sock_fprog program = {static_cast<std::uint16_t>(filter.size()), filter.data()};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace threadmill::service
