#include "mcp/starter.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "core/wire.hpp"
#include "service/control/detach.hpp"
#include "sys/files.hpp"

namespace agentbox::mcp {
namespace {

constexpr size_t largest_message = size_t{1} << 20;
constexpr std::string_view sender = "the server";
using Order = std::pair<std::string, size_t>;

[[noreturn]] void serve(privsep::Link server, const std::vector<Policy>& policies,
                        const Host& host) noexcept {
    // It ends with the link. The server hears these too, and needs no help to stop its sandboxes.
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE}) std::signal(number, SIG_IGN);
    for (;;) try {
            const auto order = server.wait_and_receive();
            if (!order) break;
            while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
            const auto [name, policy] = wire::decode<Order>(order->message.bytes, sender);
            const auto started =
                service::start_sandbox(name, policies.at(policy), host, service::Tie::to_caller);
            const Fd supervisor(check(syscall(SYS_pidfd_open, started.supervisor, 0), "watch a sandbox"));
            server.send({wire::encode(started.has_changes)}, {started.lifeline.get(), supervisor.get()});
        } catch (const std::exception& error) {
            if (!server.send({error.what(), true})) break;
        }
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    _exit(EXIT_SUCCESS);
}

}  // namespace

Starter::Starter(const std::vector<Policy>& policies, const Host& host) {
    auto [ours, theirs] = make_socket_pair();
    pid_ = check(fork(), "start a process");
    if (pid_ == 0) {
        ours.reset();
        service::silence(STDIN_FILENO);
        service::silence(STDOUT_FILENO);
        serve(privsep::Link(std::move(theirs), largest_message), policies, host);
    }
    link_.emplace(std::move(ours), largest_message);
}

Starter::~Starter() {
    link_.reset();
    retry_on_eintr([&] { return waitpid(pid_, nullptr, 0); });
}

Starter::Started Starter::start(const std::string& name, size_t policy) {
    const std::scoped_lock turn(mutex_);
    link_->send({wire::encode(Order(name, policy))});
    auto answer = link_->wait_and_receive();
    if (answer && answer->message.is_failure) throw Error(answer->message.bytes);
    if (!answer || answer->descriptors.size() != 2) fail("cannot start another sandbox; restart this server");
    return {std::move(answer->descriptors[0]), std::move(answer->descriptors[1]),
            wire::decode<bool>(answer->message.bytes, sender)};
}

}  // namespace agentbox::mcp
