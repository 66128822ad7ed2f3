#include "mcp/sandbox.hpp"

#include <sys/mman.h>
#include <sys/wait.h>

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "plan/plan.hpp"
#include "policy/layers.hpp"
#include "service/control/client.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

constexpr uint64_t most_captured = uint64_t{16} << 20;

Fd file_holding(std::string_view bytes) {
    Fd file(memfd_create("stdin", MFD_CLOEXEC));
    if (!file || !try_write_all(file.get(), bytes) || lseek(file.get(), 0, SEEK_SET) < 0)
        throw SystemError("hold the command's input", errno);
    return file;
}

bool is_discard_chosen(const Policy& policy) {
    const auto origin = policy.origins.find("workspace.on_exit");
    return origin != policy.origins.end() && !any_of(builtin_profiles(), [&](const BuiltinProfile& profile) {
               return origin->second.starts_with(fmt::format("{}:", profile.name));
           });
}

}  // namespace

ServedSandbox::ServedSandbox(Policy policy, const Host& host)
    : policy_(std::move(policy)),
      name_(fmt::format("mcp-{}", random_name(8))),
      // By its path, since PATH may lead to another agentbox first.
      own_program_((!backend_for(policy_).abilities().has_namespaces ? host.executable.value_or(Path())
                                                                     : Path(inside::own) / "bin/agentbox")
                       .str()) {
    // The client decides when it is over, and may be silent for a night.
    if (!policy_.origins.contains("limits.lifetime")) policy_.service.lifetime.reset();
    if (!policy_.origins.contains("limits.idle")) policy_.service.idle.reset();
    if (!policy_.commands.allow.empty()) policy_.commands.allow.push_back({own_program_, "the file tools"});
    started_ = service::start_sandbox(name_, policy_, host, service::Tie::to_caller);
}

Result ServedSandbox::run(const Errand& errand, int cancelled) const {
    const Fd input = errand.input.empty() ? Fd() : file_holding(errand.input);
    service::Call call{.command = errand.command,
                       .streams = {.capture = true,
                                   .pass_stdin = static_cast<bool>(input),
                                   .input = input.get(),
                                   .most_captured = most_captured},
                       .cancel = cancelled,
                       .on_notice = [](std::string_view) {}};  // the result says the same
    if (const Limit<Duration>& most = policy_.limits.timeout; errand.timeout) {
        const Duration timeout = most ? std::min(*errand.timeout, *most) : *errand.timeout;
        call.settings.push_back({{"limits.timeout", to_text(timeout)}, {"timeout"}});
    }
    Result result;
    result.is_reported = true;
    try {
        service::call({service::Kind::sandbox, name_}, call, result);
    } catch (const Error& error) {
        fail("{}; if the sandbox has ended, only a restart of this server gives a new one", error.what());
    }
    return result;
}

Fd ServedSandbox::open_files() const {
    return service::open_files(name_);
}

OnExit ServedSandbox::fate_of_changes() const {
    // A client that dies looks like one that has finished, so only the user's own setting discards.
    const OnExit on_exit = policy_.changes.on_exit;
    return on_exit == OnExit::discard && started_.has_changes && !is_discard_chosen(policy_) ? OnExit::keep
                                                                                             : on_exit;
}

int ServedSandbox::stop(bool is_cut_short) {
    const OnExit on_exit = policy_.changes.on_exit;
    if (is_cut_short && on_exit == OnExit::apply)
        notice("the session was cut short, so its changes are kept and not applied");
    const bool is_as_chosen = !is_cut_short && fate_of_changes() == on_exit;
    std::vector<PlacedSetting> settings;
    if (!is_as_chosen && started_.has_changes)
        settings.push_back({{"workspace.on_exit", std::string("keep")}, {"the end of the session"}});
    int code = exit_code::killed;
    try {
        Result unused;  // with it, a sandbox that has ended already is an error
        code = service::stop({service::Kind::sandbox, name_}, settings, &unused);
    } catch (const Error& error) {
        // One that refuses to stop ends with the lifeline, and keeps what it can.
        const bool is_alive = service::find_sandbox(name_).has_value();
        if (is_alive) code = exit_code::undelivered;
        notice(fmt::format("{}; see `agentbox changes list`",
                           is_alive ? error.what() : "the sandbox had ended before the server"));
    }
    started_.lifeline.reset();
    retry_on_eintr([&] { return waitpid(started_.supervisor, nullptr, 0); });
    return code;
}

}  // namespace agentbox::mcp
