#include "service/shell/shell_sandbox.hpp"

#include <thread>

#include "core/wire.hpp"
#include "service/control/protocol.hpp"
#include "service/control/registry.hpp"
#include "service/control/start.hpp"
#include "sys/files.hpp"
#include "sys/notice.hpp"
#include "sys/sha256.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_with_an_ending = 60s;
constexpr auto pause_between_attempts = 10ms;

/// The name reaches the model, which must not be able to try guesses at a secret against it.
std::string salt() {
    constexpr size_t length = 32;
    const Fd folder = Registry(Registry::IfMissing::create).open_subfolder("shells");
    if (symlinkat(random_name(length).c_str(), folder.get(), "salt") < 0 && errno != EEXIST)
        throw SystemError("store a salt for the sandbox's name", errno);
    std::optional<std::string> stored = read_link(folder.get(), "salt");
    if (!stored) throw SystemError("read the salt for the sandbox's name", errno);
    return std::move(*stored);
}

std::string digest_of(const Policy& policy, const Host& host) {
    constexpr size_t digits = 16;
    // A sandbox keeps the folder that it started with, even once a fresh clone has taken its name.
    const ino_t folder = host.files->info(Path(policy.workspace.path)).inode;
    std::vector<Value> parts{salt(), std::to_string(control::version), std::to_string(folder), policy.files};
    for (const Option& option : options()) parts.push_back(option.binding.show(policy));
    // The same flags give other rights with another key behind them.
    for (const std::string& name : policy.environment.pass) parts.emplace_back(host.variable(name));
    for (const Credential& credential : policy.network.credentials) {
        if (credential.source.kind == SecretSource::Kind::variable)
            parts.emplace_back(host.variable(credential.source.text));
    }
    return sha256(wire::encode(parts)).substr(0, digits);
}

std::string name_for(const Policy& policy, const Host& host) {
    constexpr size_t longest_label = 24;
    std::string label(Path(policy.workspace.path).name().substr(0, longest_label));
    std::erase_if(label, [](char c) { return !is_valid_name(std::string{'a', c}); });
    return fmt::format("sh-{}-{}", label, digest_of(policy, host));
}

}  // namespace

ShellSandbox::ShellSandbox(const Policy& policy, const Host& host)
    : policy_(policy), host_(host), address_{Kind::sandbox, name_for(policy, host)} {}

void ShellSandbox::run(Call call, Result& result, bool expects_state) const {
    for (const auto last_moment = Clock::now() + patience_with_an_ending;;) {
        try {
            const SignalInbox signals;
            call.signals = &signals;
            return service::call(address_, call, result);
        } catch (const Unavailable&) {
            if (Clock::now() > last_moment) throw;
        }
        try {
            start(expects_state);
        } catch (const Unavailable&) {  // another command is starting it, or the last one has yet to end
            std::this_thread::sleep_for(pause_between_attempts);
        }
    }
}

void ShellSandbox::start(bool expects_state) const {
    const Registry registry;
    if (registry.connect(address_)) throw Unavailable("its name is taken");
    const std::optional<std::string> last_words =
        expects_state ? registry.last_words(address_) : std::nullopt;
    start_sandbox(address_.name, policy_, host_);
    if (last_words)
        notice(
            fmt::format("this is a new sandbox, without the last one's /tmp and processes: {}", *last_words));
}

}  // namespace agentbox::service
