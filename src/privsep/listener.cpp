#include "privsep/listener.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>

#include "core/confine.hpp"
#include "privsep/parser.hpp"
#include "seccomp/compile.hpp"

namespace agentbox::privsep {

void confine_to_listener(const char* name) {
    constexpr std::string_view step = "confine a server";
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), step);
    check(prctl(PR_SET_NAME, name), step);
    check(prctl(PR_SET_DUMPABLE, 0), step);
    const scmp_arg_cmp is_link{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, link_descriptor};
    const std::vector<seccomp::Rule> allowed{
        {"brk munmap mremap madvise futex getrandom getpid restart_syscall exit_group", SCMP_ACT_ALLOW},
        {"clock_gettime gettimeofday time poll ppoll accept4 read write shutdown close", SCMP_ACT_ALLOW},
        {"mmap", SCMP_ACT_ALLOW, {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}}},
        {"recvmsg sendmsg", SCMP_ACT_ALLOW, {is_link, {2, SCMP_CMP_MASKED_EQ, MSG_OOB, 0}}},
        {"sendto", SCMP_ACT_ALLOW, {is_link, {3, SCMP_CMP_MASKED_EQ, MSG_OOB, 0}}}};
    // Or a client could take the link's number, and send descriptors in.
    const std::vector<seccomp::Rule> refused{{"close", SCMP_ACT_ERRNO(EPERM), {is_link}}};
    Spec spec;
    spec.seccomp.walls = {seccomp::compile(refused), seccomp::compile(allowed, SCMP_ACT_ERRNO(EPERM))};
    confine(spec, false);
}

}  // namespace agentbox::privsep
