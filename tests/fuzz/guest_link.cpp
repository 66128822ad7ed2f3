// What a guest sends over its link: frames, the messages and streams in them, and requests for ports.

#include <sys/socket.h>

#include "backends/guest/host_ports.hpp"
#include "sys/files.hpp"
#include "target.hpp"

namespace agentbox::guest {
namespace {

using namespace fuzz;

constexpr size_t largest_message = 1024;

std::string take_waiting(const Fd& socket) {
    std::string bytes;
    std::array<char, 4096> block;
    for (ssize_t count = 0; (count = recv(socket.get(), block.data(), block.size(), MSG_DONTWAIT)) > 0;)
        bytes.append(block.data(), count);
    return bytes;
}

/// The host's end of a link, as the bridge holds it, with a command's stdin and stdout and no open door.
struct HostEnd {
    HostEnd() {
        require(try_write_all(input.second.get(), "typed"), "stdin can be filled");
        streams.open(std::move(input.first), Multiplexer::Use::read);
        output_id = streams.open(std::move(output.first), Multiplexer::Use::write);
    }

    void hear(std::string_view bytes) {
        require(try_write_all(wire.second.get(), bytes), "the input is sent");
        Poller poller;
        link.watch_input(poller, [this](const Frame& frame) {
            if (frame.kind == FrameKind::message || frame.kind == FrameKind::deliver) {
                link.assemble(frame);
            } else {
                require_well_formed(streams.handle(frame) || ports.handle(frame));
            }
        });
        streams.watch(poller);
        link.watch_output(poller);
        poller.at(Clock::now(), [] {});
        poller.wait();
        said += take_waiting(wire.second);
        delivered += take_waiting(output.second);
    }

    std::pair<Fd, Fd> wire = make_socket_pair();
    std::pair<Fd, Fd> input = make_socket_pair();
    std::pair<Fd, Fd> output = make_socket_pair();
    Link link{std::move(wire.first), largest_message};
    Multiplexer streams{link, Multiplexer::Side::host};
    HostPorts ports{link, streams, Fd()};
    StreamId output_id = 0;
    std::string said;
    std::string delivered;
};

/// What the guest wrote to one stream before it ended it.
std::string data_for(StreamId id, std::string_view bytes) {
    std::string data;
    while (const auto frame = accepted([&] { return take_frame(bytes); }).value_or(std::nullopt)) {
        std::string again;
        append_frame(again, *frame);
        require(std::string_view(bytes.data() - again.size(), again.size()) == again,
                "a frame survives the trip");
        if (frame->id == id && frame->kind == FrameKind::end) break;
        if (frame->id == id && frame->kind == FrameKind::data) data += frame->payload;
    }
    return data;
}

void check_link(std::string_view input) {
    HostEnd host;
    const auto is_whole = accepted([&] {
        for (const std::string_view piece : cut_up(input)) host.hear(piece);
        return true;
    });
    const std::string data = data_for(host.output_id, input);
    require(is_whole ? host.delivered == data : data.starts_with(host.delivered),
            "a stream gets its own bytes and no others");
    require(host.streams.size() <= 2, "a guest cannot open a stream where there is no door");
    for (std::string_view said = host.said; !said.empty();)
        require(take_frame(said).has_value(), "the host answers in whole frames");
}

std::vector<std::string> sample_links() {
    const std::string message = protocol::encode(protocol::Waited());
    const std::string door(bytes_of(loopback_endpoint(AF_INET, 1)));
    const uint32_t count = 5;
    const std::vector<Frame> conversations[] = {
        {{FrameKind::data, 3, "out"}, {FrameKind::taken, 1, bytes_of(count)}, {FrameKind::end, 3}},
        {{FrameKind::message, 0, std::string_view(message).substr(0, 1)},
         {FrameKind::deliver, 0, std::string_view(message).substr(1)}},
        {{FrameKind::connect, 2, door}, {FrameKind::refuse, 1}, {FrameKind::datagram, 0, door}},
    };
    std::vector<std::string> samples;
    for (const auto& frames : conversations) {
        samples.emplace_back();
        for (const Frame& frame : frames) append_frame(samples.back(), frame);
    }
    return samples;
}

const Target guest_link("guest_link", check_link, sample_links);

}  // namespace
}  // namespace agentbox::guest
