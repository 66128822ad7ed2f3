// What init says to the supervisor.

#include "../unit/fake_host.hpp"
#include "core/channel.hpp"
#include "seccomp/filters.hpp"
#include "wire_format.hpp"

namespace agentbox::protocol {
namespace {

using namespace fuzz;

constexpr size_t largest_message = size_t{64} << 10;

std::string framed(std::string_view body) {
    const auto length = static_cast<uint32_t>(body.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(body);
}

/// The sizes of the messages that a channel makes of `pieces`, up to the first that it refuses.
std::vector<size_t> receive_all(const Pieces& pieces) {
    auto [sender, receiver] = make_socket_pair();
    Channel channel(std::move(receiver), largest_message);
    std::vector<size_t> sizes;
    accepted([&, descriptor = sender.get()] {
        for (const std::string_view piece : pieces) {
            require(try_write_all(descriptor, piece), "the input is sent");
            while (auto received = channel.receive()) sizes.push_back(encode(received->message).size());
        }
        return true;
    });
    return sizes;
}

void check_message(std::string_view bytes) {
    check_wire_format(bytes, encode, decode);
}

void check_channel(std::string_view bytes) {
    require(receive_all(cut_up(bytes)) == receive_all({bytes}), "the cuts change nothing");
}

std::vector<std::string> sample_messages() {
    auto samples = blank_messages<Message>(encode);
    const Plan plan = testing::FakeHost().plan();
    samples.push_back(encode(Build{
        {.mounts = plan.mounts, .landlock = plan.landlock, .seccomp = seccomp::make_filters(plan.seccomp)}}));
    samples.push_back(encode(SetupFailed{.action = "mount", .error = EPERM, .path = "/usr"}));
    samples.push_back(encode(Ready{.roles = {Role::workspace, Role::listener}}));
    return samples;
}

std::vector<std::string> sample_streams() {
    std::vector<std::string> samples = sample_messages();
    for (std::string& sample : samples) sample = framed(sample) + framed(encode(Waited()));
    return samples;
}

const Target init_message("init_message", check_message, sample_messages);
const Target init_channel("init_channel", check_channel, sample_streams);

}  // namespace
}  // namespace agentbox::protocol
