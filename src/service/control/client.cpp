#include "service/control/client.hpp"

#include <sys/syscall.h>

#include "service/control/protocol.hpp"
#include "service/control/registry.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

bool becomes_readable(int descriptor, std::chrono::milliseconds patience) {
    pollfd readable{descriptor, POLLIN, 0};
    return retry_on_eintr([&] { return poll(&readable, 1, static_cast<int>(patience.count())); }) > 0;
}

/// Empty if it is not alive.
std::optional<Description> describe(const Registry& registry, const Address& address) {
    Description unknown{.name = address.name, .error = "it does not answer"};
    try {
        Fd socket = registry.connect(address);
        if (!socket) return std::nullopt;
        unknown.pid = peer_of(socket.get()).pid;
        control::Link server(std::move(socket));
        server.send(control::Describe{});
        if (!becomes_readable(server.descriptor(), 10s)) return unknown;
        auto answer = server.wait_and_receive();
        if (!answer) return std::nullopt;
        if (auto* described = std::get_if<control::Described>(&answer->message))
            return std::move(described->description);
        if (const auto* refused = std::get_if<control::Refused>(&answer->message))
            unknown.error = refused->reason;
    } catch (const Error& error) {
        unknown.error = error.what();
    }
    return unknown;
}

/// A script that tidies up should not fail because a limit was quicker, unless it asked for the changes.
int stop_the_dead(const Registry& registry, const Address& address, bool wants_more) {
    const std::optional<std::string> words = registry.last_words(address);
    if (!registry.clear_remains(address)) registry.fail_for_absence(address);
    const std::string message = fmt::format("the {} {} had ended already: {}", noun_for(address.kind),
                                            address.name, words.value_or("its supervisor was killed"));
    if (wants_more) throw Error(message);
    notice(message);
    return 0;
}

}  // namespace

std::vector<Description> list(Kind kind) {
    const Registry registry;
    std::vector<Description> found;
    for (const std::string& name : registry.names(kind)) {
        if (auto description = describe(registry, {kind, name})) found.push_back(std::move(*description));
    }
    return found;
}

std::optional<Description> find_sandbox(const std::string& name_or_id) {
    if (!is_valid_name(name_or_id)) return std::nullopt;
    if (auto named = describe(Registry(), {Kind::sandbox, name_or_id})) return named;
    std::vector<Description> all = list(Kind::sandbox);
    std::erase_if(all, [&](const Description& each) { return !each.id.starts_with(name_or_id); });
    return all.size() == 1 ? std::optional(std::move(all.front())) : std::nullopt;
}

std::string workspace_of(const Address& address) {
    const std::optional<Description> found = describe(Registry(), address);
    if (found && found->workspace.empty())
        fail("cannot use the {} {}: {}", noun_for(address.kind), address.name, found->error);
    return found ? found->workspace : "";
}

Fd open_files(const std::string& name) {
    control::Link server(Registry().reach({Kind::sandbox, name}));
    auto [ours, theirs] = make_socket_pair();
    if (!server.send(control::Files{}, {theirs.get()})) throw_if_crowded();
    const auto answer = server.wait_and_receive();
    if (const auto* refused = answer ? std::get_if<control::Refused>(&answer->message) : nullptr)
        throw Error(refused->reason);
    return std::move(ours);
}

int stop(const Address& address, const std::vector<PlacedSetting>& settings, Result* report) {
    const Registry registry;
    Fd socket = registry.connect(address);
    const bool wants_more = !settings.empty() || report != nullptr;
    if (!socket) return stop_the_dead(registry, address, wants_more);
    const Fd process(syscall(SYS_pidfd_open, peer_of(socket.get()).pid, 0));
    control::Link server(std::move(socket));
    server.send(control::Stop{settings, report != nullptr});

    std::optional<Result> result;
    try {
        while (auto received = server.wait_and_receive()) {
            control::Message& message = received->message;
            if (const auto* refused = std::get_if<control::Refused>(&message)) throw Error(refused->reason);
            if (const auto* news = std::get_if<control::Notice>(&message)) notice(news->line);
            if (auto* outcome = std::get_if<control::Outcome>(&message)) result = std::move(outcome->result);
        }
    } catch (const control::OtherVersion&) {
        if (wants_more)
            fail("{} was started by another version of agentbox; stop it with no options", address.name);
        check(syscall(SYS_pidfd_send_signal, process.get(), SIGTERM, nullptr, 0), "stop", address.name);
    }
    if (process) becomes_readable(process.get(), -1ms);
    if (!result && registry.last_words(address)) return stop_the_dead(registry, address, wants_more);
    if (!result && wants_more)
        fail("the {} {} ended before it could be stopped", noun_for(address.kind), address.name);
    if (!result) registry.clear_remains(address);
    if (report != nullptr) *report = *result;
    return result ? result->exit_code : 0;
}

}  // namespace agentbox::service
