#include "backends/process/init.hpp"

#include <sys/prctl.h>

#include <csignal>

#include "backends/process/call_tracer.hpp"
#include "core/confine.hpp"
#include "core/wire.hpp"
#include "sys/processes.hpp"

namespace agentbox {

namespace {

/// In the command's process.
void confine_command(Spec& spec, const Channel& supervisor, const CallTracer* tracer, int terminal) {
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the command to init");
    // These paths exist only once the process does.
    spec.landlock.rules.push_back({Path(fmt::format("/proc/{}", getpid()))});
    if (const auto name = terminal >= 0 ? read_link(AT_FDCWD, descriptor_path(terminal)) : std::nullopt)
        spec.landlock.rules.push_back({Path(*name), PathRule::Kind::device});

    if (tracer != nullptr) tracer->submit();
    const Fd listener = confine(spec, false);
    if (!supervisor.send(protocol::Listening{}, {tracer != nullptr ? tracer->listener() : listener.get()}))
        throw SystemError("reach the supervisor", errno);
}

std::optional<pid_t> spawn_confined(bool uses_tracer, Spec spec, const Channel& supervisor,
                                    const protocol::Spawn& request, const std::vector<Fd>& streams,
                                    const BeforeExec& once_confined) {
    const auto tracer = uses_tracer ? std::make_unique<CallTracer>() : nullptr;
    Limits& wanted = spec.limits.wanted;
    // The kernel also counts all of an outer sandbox, whose user namespace we share.
    if (spec.limits.pids_by_rlimit) *wanted.pids += count_other_threads() - 1;
    // With no filesystem of our own to fill, no file may be larger than the disk limit.
    if (wanted.disk && (!wanted.file_size || wanted.disk->count < wanted.file_size->count))
        wanted.file_size = wanted.disk;
    return spawn_command(spec, supervisor, request, streams, [&](int terminal) {
        confine_command(spec, supervisor, tracer.get(), terminal);
        once_confined(terminal);
    });
}

}  // namespace

void ProcessInit::raise_walls() {
    receive_spec();
    setup_ = wire::decode<Setup>(backend_data_, "the supervisor");
    check(prctl(PR_SET_CHILD_SUBREAPER, 1), Step::adopt_orphans);
    const std::string children = "/proc/thread-self/children";
    check(access(children.c_str(), R_OK), "track processes through", children);
    scratch_.emplace(setup_.scratch).populate(spec_);
    wait_for_supervisor();  // the OOM score is set
    finish_set_up();
    report_ready();
}

void ProcessInit::serve() {
    jobs_
        .emplace(spec_, supervisor_, Jobs::Descriptors{.oom_score = std::move(oom_score_)},
                 std::bind_front(spawn_confined, setup_.uses_tracer))
        .serve();
}

protocol::Emptied ProcessInit::kill_everything() {
    const protocol::Emptied totals = kill_all_processes();
    scratch_.reset();
    return totals;
}

}  // namespace agentbox
