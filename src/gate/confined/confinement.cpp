#include "gate/confined/confinement.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "core/base/error.hpp"
#include "core/confine.hpp"
#include "gate/shared/messages.hpp"
#include "privsep/parser.hpp"
#include "seccomp/compile.hpp"

namespace agentbox::gate {
namespace {

constexpr uint64_t most_memory = uint64_t{2} << 30;
constexpr uint32_t allow = SCMP_ACT_ALLOW;
constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);

/// The kernel reads only the lower half of an int.
scmp_arg_cmp is(unsigned argument, uint32_t value, uint32_t mask = UINT32_MAX) {
    return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

std::vector<Filter> compile_filters() {
    std::vector<seccomp::Rule> allowed{
        {"brk munmap mremap madvise futex getrandom getpid restart_syscall exit_group", allow},
        {"clock_gettime gettimeofday time", allow},
        {"mmap", allow, {is(2, 0, PROT_EXEC)}},
        {"epoll_create1 epoll_ctl epoll_wait epoll_pwait poll ppoll eventfd2 timerfd_create timerfd_settime",
         allow},
        {"read write writev splice pipe2 close", allow},
        {"recvfrom sendto", allow, {is(3, 0, MSG_OOB)}},
        {"accept4 bind listen connect shutdown getsockname getsockopt", allow},
        // With SO_LINGER, the supervisor would hang as it closes its copy of a socket.
        {"setsockopt", allow, {is(1, SOL_SOCKET), is(2, SO_REUSEADDR)}},
        {"setsockopt", allow, {is(1, IPPROTO_TCP), is(2, TCP_NODELAY)}},
        {"ioctl", allow, {is(1, FIONBIO)}},
    };
    for (const int command : {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_SETPIPE_SZ})
        allowed.push_back({"fcntl", allow, {is(1, command)}});
    for (const int family : {AF_INET, AF_INET6}) {
        for (const int type : {SOCK_STREAM, SOCK_DGRAM})
            allowed.push_back(
                {"socket", allow, {is(0, family), is(1, type, ~(SOCK_NONBLOCK | SOCK_CLOEXEC)), is(2, 0)}});
    }
    // Descriptors only come in, and by the channel alone, whose number no other socket can take over.
    // Otherwise the command could send in a unix socket, which older Landlock lets connect to any path of the
    // host.
    allowed.push_back({"recvmsg", allow, {is(0, channel_descriptor), is(2, 0, MSG_OOB)}});
    const std::vector<seccomp::Rule> refused{{"close bind connect", refuse, {is(0, channel_descriptor)}}};
    return {seccomp::compile(refused), seccomp::compile(allowed, refuse)};
}

}  // namespace

void confine_gate(int landlock_abi) {
    if (landlock_abi < 1) fail("the kernel has no Landlock");
    check(prctl(PR_SET_DUMPABLE, 0), "keep its memory private");
    privsep::limit_memory(most_memory);
    Spec spec;
    spec.landlock.abi = landlock_abi;  // with no rule, it allows no file
    spec.seccomp.walls = compile_filters();
    confine(spec, false);
}

}  // namespace agentbox::gate
