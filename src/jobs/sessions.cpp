#include "jobs/sessions.hpp"

#include <sys/prctl.h>

#include <csignal>
#include <set>

#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Adds to `members`, and returns whether there was anyone to add.
bool find_more(pid_t leader, std::set<pid_t>& members) {
    const size_t known = members.size();
    const Fd processes = open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
    for (const DirEntry& entry : list_directory(processes.get())) {
        const auto pid = static_cast<pid_t>(parse_unsigned(entry.name).value_or(0));
        if (pid == 0 || pid == leader || members.contains(pid)) continue;
        const auto stat = stat_of(pid);
        if (stat && (getsid(pid) == leader || members.contains(stat->parent))) members.insert(pid);
    }
    return members.size() > known;
}

}  // namespace

bool kernel_has_subreapers() {
    int is_one = 0;
    return prctl(PR_GET_CHILD_SUBREAPER, &is_one) == 0;
}

void signal_session(pid_t leader, int number) {
    constexpr int most_rounds = 16;  // a job that survives the signal could fork for ever
    std::set<pid_t> members;
    std::set<pid_t> signalled;
    for (int round = 0; round < most_rounds && find_more(leader, members); ++round) {
        for (const pid_t pid : members) {
            if (signalled.insert(pid).second) kill(pid, number);
        }
    }
}

}  // namespace agentbox
