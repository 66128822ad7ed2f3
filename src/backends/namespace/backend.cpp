// namespace isolation: the host's kernel, with namespaces, Landlock and seccomp.

#include "backends/backend.hpp"

#include "broker/socket_broker.hpp"
#include "core/base/strings.hpp"
#include "core/wire.hpp"
#include "jobs/jobs.hpp"
#include "seccomp/filters.hpp"

namespace agentbox {

namespace {

/// The core raises the walls. Behind them, this runs the commands.
class CommandInit final : public NamespaceInit {
public:
    explicit CommandInit(Fd supervisor) : NamespaceInit(std::move(supervisor)) {}

private:
    void serve() override {
        calls_ = divert_socket_calls(std::move(calls_), spec_);
        jobs_
            .emplace(spec_, supervisor_,
                     Jobs::Descriptors{std::move(socket_requests_), std::move(calls_), std::move(oom_score_)})
            .serve();
    }
    bool has_started_command() const override { return jobs_ && jobs_->has_started_command(); }
    protocol::Emptied kill_everything() override { return kill_all_processes(); }

    std::optional<Jobs> jobs_;
};

class NamespaceBackend final : public Backend {
    Abilities abilities() const override {
        return {.has_namespaces = true, .shows_devices = true, .limits_pids_of_one_command = true};
    }
    InitKind init_kind() const override { return {"namespace", true, make_init<CommandInit>}; }
    /// Its own data is the filter of the socket proxy, if there is to be one.
    void build(Sandbox& sandbox, const Plan& plan) const override {
        const bool has_proxy = contains(plan.seccomp.guards, Guard::ask_connects);
        sandbox.build({spec_of(plan), has_proxy ? wire::encode(seccomp::socket_proxy_filter()) : ""});
    }
};

}  // namespace

const Backend& namespace_backend() {
    static const NamespaceBackend backend;
    return backend;
}

}  // namespace agentbox
