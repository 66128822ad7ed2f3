// The outer supervisor's part. It never reads from the command's connection, and does not even accept it.

#include "nesting/siblings.hpp"

#include <sys/syscall.h>

#include <csignal>
#include <list>

#include "core/base/error.hpp"
#include "host/enclosure.hpp"
#include "limits/cgroup_places.hpp"
#include "nesting/entry.hpp"
#include "nesting/ledger.hpp"
#include "privsep/parser.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::nesting {
namespace {

using namespace std::chrono_literals;

constexpr auto disk_interval = 10ms;
constexpr auto pause_after_failure = 1s;
constexpr size_t most_reports_at_once = 64;

struct Sibling {
    explicit Sibling(Fd its_reports) : reports(std::move(its_reports)) {}

    /// All of its processes go with the keeper. One that has not joined yet leaves when it sees the hang-up.
    void kill() const {
        if (keeper) syscall(SYS_pidfd_send_signal, keeper.get(), SIGKILL, nullptr, 0);
        shutdown(orders.descriptor(), SHUT_RDWR);
    }

    privsep::Child entry{entry_name};
    Link orders{std::move(entry.link)};
    Link reports;
    Fd keeper;       ///< a pidfd; empty until it has joined
    Fd mount_table;  ///< ours, which it has copied
    bool is_over = false;
};

std::vector<Path> diverted_files(const Plan& plan) {
    std::vector<Path> files;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::divert) files.push_back(mount.target);
        if (mount.kind != MountKind::alias) continue;
        for (const Path& file : std::vector(files)) {
            if (mount.source.contains(file)) files.push_back(file.rebased(mount.source, mount.target));
        }
    }
    return files;
}

class Siblings final : public Observer {
public:
    Siblings(const Policy& policy, const Host& host, AuditTrail& audit, const pid_t& init)
        : policy_(policy), host_(host), audit_(audit), init_(init) {}
    Siblings(const Siblings&) = delete;
    ~Siblings() override {
        for (const Sibling& sibling : siblings_) sibling.kill();
    }

    void prepare(const Plan& plan) override {
        plan_ = &plan;
        has_ended_ = false;  // a set-up that has fallen back has had an end
    }

    void attach(Handles& handles, Controls& /*controls*/) override {
        const auto found = std::ranges::find(plan_->listeners, nesting_socket, &Listener::address);
        if (found == plan_->listeners.end()) return;
        handles_ = &handles;
        // Left open until we exit. The command can park a socket in its queue that would linger at a close.
        listener_ = handles.listeners.at(found - plan_->listeners.begin()).release();
    }

    void watch(Poller& poller) override {
        siblings_.remove_if([](const Sibling& sibling) { return sibling.is_over; });
        for (Sibling& sibling : siblings_) watch_sibling(sibling, poller);
        if (handles_ != nullptr && !handles_->nested_scratch.empty())
            poller.at(next_disk_look_, [this] { check_disk(); });
        // Until the last one has accepted its connection, the listener stays readable.
        if (any_of(siblings_, [](const Sibling& sibling) { return !sibling.keeper; })) return;
        if (retry_at_) return poller.at(*retry_at_, [this] { retry_at_.reset(); });
        poller.on_readable(listener_, [this] { start(); });
    }

    void hear_of_pause(bool is_wanted) override {
        for (Sibling& sibling : siblings_) {
            if (!sibling.is_over && !sibling.orders.send_if_room(Pause{is_wanted})) end(sibling);
        }
    }

    void hear_of_end() override {
        has_ended_ = true;
        for (Sibling& sibling : siblings_) {
            hear(sibling);
            end(sibling);
        }
    }

    void report(Result& result) override {
        for (Sibling& sibling : siblings_) hear(sibling);
        if (ledger_) ledger_->report(result);
        if (std::exchange(has_reached_disk_, false) && !contains(result.limits_reached, "disk"))
            result.limits_reached.emplace_back("disk");
    }

    void finish(Result& /*result*/) override { hear_of_end(); }

private:
    void start() try {
        if (has_ended_) return;
        if (!ledger_) ledger_.emplace(policy_, host_, *plan_, *handles_, audit_);
        const auto running = std::ranges::count(siblings_, false, &Sibling::is_over);
        Setup setup{.refusal = objection_to_another(policy_, running, connections_++),
                    .identity = plan_->identity,
                    .limits = plan_->limits,
                    .diverted = diverted_files(*plan_),
                    .ceiling = Ceiling::of(policy_, *plan_)};
        if (plan_->limits.by_cgroup) {
            setup.cgroup = cgroup_of(init_);
            if (!setup.cgroup) setup.refusal = "cannot find the outer sandbox's cgroup";
        }
        auto [ours, theirs] = make_socket_pair();
        Sibling& sibling = siblings_.emplace_back(std::move(ours));
        const std::vector passed{listener_, handles_->mount_namespace.get(), handles_->pid_namespace.get(),
                                 theirs.get()};
        if (!sibling.orders.send(setup, passed)) {
            end(sibling);
            throw SystemError("reach its first process", errno);
        }
    } catch (const Error& error) {
        notice(fmt::format("a nested sandbox has to wait: {}", error.what()));
        retry_at_ = Clock::now() + pause_after_failure;
    }

    void watch_sibling(Sibling& sibling, Poller& poller) {
        sibling.reports.watch_backlog(poller);
        poller.on_readable(sibling.reports.descriptor(), [this, &sibling] { hear(sibling); });
        // Its copy of our mounts would lack a cover that has been laid since.
        poller.on_events(sibling.mount_table.get(), POLLPRI, [this, &sibling] {
            end(sibling, "the host changed a file that is masked or protected; run it again");
        });
    }

    void hear(Sibling& sibling) try {
        for (size_t heard = 0; heard < most_reports_at_once && !sibling.is_over; ++heard) {
            auto received = sibling.reports.receive();
            if (!received) break;
            take(sibling, std::move(*received));
        }
        if (sibling.reports.has_ended()) forget(sibling);
    } catch (const Error& error) {
        end(sibling, error.what());
    }

    void take(Sibling& sibling, Link::Received received) {
        const Message& message = received.message;
        if (!sibling.keeper) {
            if (!std::holds_alternative<Joined>(message) || received.descriptors.size() != 2)
                fail("its descriptors did not arrive; raise 'ulimit -n'");
            sibling.keeper = std::move(received.descriptors[0]);
            sibling.mount_table = std::move(received.descriptors[1]);
        } else if (const auto* starting = std::get_if<Starting>(&message)) {
            if (sibling.reports.backlog() > 0) fail("it does not read its messages");
            sibling.reports.post(ledger_->admit(&sibling, *starting));
        } else if (const auto* standing = std::get_if<Standing>(&message)) {
            ledger_->count(&sibling, *standing, std::move(received.descriptors));
        } else if (const auto* ended = std::get_if<Ended>(&message)) {
            ledger_->close(&sibling, *ended);
        } else {
            fail("it sent a message out of turn");
        }
    }

    void check_disk() {
        next_disk_look_ = Clock::now() + disk_interval;
        const auto largest = ledger_->find_disk_overrun();
        for (Sibling& sibling : siblings_) {
            if (largest != &sibling) continue;
            has_reached_disk_ = true;
            end(sibling, "it and the outer one together passed the disk limit; raise it with --disk");
        }
    }

    void end(Sibling& sibling, std::string_view cause = {}) {
        if (sibling.is_over) return;
        if (!cause.empty()) notice(fmt::format("killed a nested sandbox: {}", cause));
        sibling.kill();
        forget(sibling);
    }

    void forget(Sibling& sibling) {
        if (!std::exchange(sibling.is_over, true)) ledger_->close_all(&sibling);
    }

    const Policy& policy_;
    const Host& host_;
    AuditTrail& audit_;
    const pid_t& init_;
    const Plan* plan_ = nullptr;
    Handles* handles_ = nullptr;
    int listener_ = -1;
    std::optional<Ledger> ledger_;
    std::list<Sibling> siblings_;
    uint64_t connections_ = 0;
    std::optional<Clock::time_point> retry_at_;
    Clock::time_point next_disk_look_;
    bool has_reached_disk_ = false;
    bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Observer> make_siblings(const Policy& policy, const Host& host, AuditTrail& audit,
                                        const pid_t& init) {
    return std::make_unique<Siblings>(policy, host, audit, init);
}

}  // namespace agentbox::nesting
