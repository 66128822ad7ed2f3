#include "backends/guest/relay.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <set>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr auto pause_between_usages = 50ms;

}  // namespace

Relay::Relay(Fd link, Kernel& kernel)
    : kernel_(kernel),
      link_(std::move(link), largest_request),
      terminals_(
          link_, streams_,
          kernel.has_terminal_signals() ? GuestTerminals::Signaller()
                                        : [this](Signal signal) { init_->send_if_room(signal); }) {}

Build Relay::receive_build() {
    // The bridge says no more until it has our answer.
    std::optional<Message> message;
    for (Poller poller; !message; poller.wait()) {
        if (link_.has_ended()) fail("the bridge broke off the set-up");
        link_.watch_input(poller, [&](const Frame& frame) { message = link_.assemble(frame); });
    }
    return std::move(std::get<Build>(*message));
}

void Relay::serve(Fd init) {
    init_.emplace(std::move(init), largest_request);
    for (Poller poller; !link_.has_ended(); poller.wait()) watch(poller);
    fail("the bridge is gone");
}

void Relay::watch(Poller& poller) {
    link_.watch_input(poller, [this](const Frame& frame) { hear_bridge(frame); });
    if (!init_->has_ended()) {
        poller.on_readable(init_->descriptor(), [this] {
            while (auto received = init_->receive()) hear_init(std::move(*received));
        });
    }
    streams_.watch(poller);
    ports_.watch(poller);
    terminals_.watch(poller);
    release_reports();
    if (!jobs_.empty()) poller.at(next_usage_at_, [this] { report_usage(); });
    if (!jobs_.empty()) poller.at(next_ports_at_, [this] { report_ports(); });
    link_.watch_output(poller);
}

void Relay::hear_bridge(const Frame& frame) {
    if (terminals_.handle(frame) || streams_.handle(frame) || ports_.handle(frame)) return;
    if (frame.kind == FrameKind::attach) {
        attach(frame);
    } else if (frame.kind == FrameKind::hang_up) {
        has_hung_up_ = true;
        shutdown(init_->descriptor(), SHUT_WR);
    } else if (auto message = link_.assemble(frame)) {
        tell_init(std::move(*message));
    }
}

void Relay::attach(const Frame& frame) {
    if (!attached_.empty() && attached_.back().first == frame.id) {  // after 2>&1
        Fd copy(check(fcntl(attached_.back().second.get(), F_DUPFD_CLOEXEC, 0), "connect the streams"));
        attached_.emplace_back(frame.id, std::move(copy));
        return;
    }
    Pipe pipe = make_pipe();
    const bool is_input = value_of<Attachment>(frame.payload) == Attachment::input;
    attached_.emplace_back(frame.id, std::move(is_input ? pipe.read : pipe.write));
    streams_.accept(frame.id, std::move(is_input ? pipe.write : pipe.read),
                    is_input ? Multiplexer::Use::feed : Multiplexer::Use::read);
}

void Relay::tell_init(Message message) {
    const JobId id = job_of(message);
    if (const auto* spawn = std::get_if<Spawn>(&message)) {
        kernel_.before_command();
        if (jobs_.empty()) next_ports_at_ = Clock::now() + pause_between_port_looks;
        Job& job = jobs_[id];
        const bool is_fed = !attached_.empty() && has_input(*spawn, attached_.front().second);
        if (is_fed) job.input = attached_.front().first;
        for (size_t i = is_fed ? 1 : 0; i < attached_.size(); ++i) job.outputs.push_back(attached_[i].first);
        next_usage_at_ = Clock::now() + pause_between_usages;
    }
    if (std::holds_alternative<EndJob>(message) && jobs_.contains(id)) jobs_[id].is_abandoned = true;
    std::vector<Fd> descriptors;
    for (auto& entry : std::exchange(attached_, {})) descriptors.push_back(std::move(entry.second));
    init_->pass_on({std::move(message), std::move(descriptors)});
}

void Relay::hear_init(Channel::Received received) {
    Message& message = received.message;
    const JobId id = job_of(message);
    if (std::holds_alternative<TerminalOpened>(message)) {
        jobs_[id].outputs.push_back(terminals_.attach(std::move(received.descriptors.at(0)), id));
        return link_.send_message(message);
    }
    const auto* waited = std::get_if<Waited>(&message);
    const bool is_over =
        waited != nullptr ? !WIFSTOPPED(waited->status) : std::holds_alternative<Emptied>(message);
    if (const auto job = jobs_.find(id); is_over && job != jobs_.end() && job->second.input)
        streams_.end_feed(*job->second.input);
    if (waited != nullptr) {
        for (const StreamId output : jobs_[id].outputs) streams_.begin_flush(output);
    }
    if (std::holds_alternative<Waited>(message) ||
        (std::holds_alternative<Emptied>(message) && !jobs_.empty())) {
        kernel_.flush_files();
        report_usage();
    }
    reports_.push_back(std::move(message));
}

bool Relay::must_wait(const Message& message) const {
    const auto job = jobs_.find(job_of(message));
    if (has_hung_up_ || job == jobs_.end() || job->second.is_abandoned) return false;
    const auto& outputs = job->second.outputs;
    // When the supervisor hears that a command ended, it takes what is in the pipes for all the output.
    if (std::holds_alternative<Waited>(message))
        return any_of(outputs, [this](StreamId id) { return !streams_.is_flushed(id); });
    // Under gVisor a reaper loses sight of its orphans. They are still there while they hold a stream.
    return std::holds_alternative<Emptied>(message) && job->first != sole_job &&
           any_of(outputs,
                  [this](StreamId id) { return streams_.descriptor_of(id) >= 0 && !terminals_.has(id); });
}

void Relay::release_reports() {
    std::set<JobId> waiting;
    for (Message& report : std::exchange(reports_, {})) {
        const JobId job = job_of(report);
        if (waiting.contains(job) || must_wait(report)) {
            waiting.insert(job);
            reports_.push_back(std::move(report));
            continue;
        }
        if (std::holds_alternative<Emptied>(report)) jobs_.erase(job);
        link_.send_message(report);
    }
}

void Relay::report_ports() {
    const ListeningPorts ports = find_listening_ports("/proc/net");
    if (std::exchange(listening_, ports) != ports) link_.send({FrameKind::ports, 0, bytes_of(ports)});
    next_ports_at_ = Clock::now() + pause_between_port_looks;
}

void Relay::report_usage() {
    const GuestUsage usage = kernel_.usage();
    if (std::exchange(usage_, usage) != usage) link_.send({FrameKind::usage, 0, bytes_of(usage)});
    next_usage_at_ = Clock::now() + pause_between_usages;
}

}  // namespace agentbox::guest
