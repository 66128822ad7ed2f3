#include "service/pool/pool.hpp"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <set>

#include "service/control/detach.hpp"
#include "service/control/listener.hpp"
#include "service/pool/worker.hpp"
#include "stdio/signals.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

/// Warming competes with the command just taken, so it waits for a short one to end.
constexpr auto rest_after_take = 50ms;
constexpr auto rest_after_answer = 1ms;
constexpr auto rest_after_failure = 5s;
constexpr auto patience_with_members = 1min;
constexpr Duration longest_surplus = 1min;

class Pool {
public:
    Pool(const std::string& name, PoolSize size, const Policy& policy, const Host& host,
         control::Link& starter)
        : policy_(policy),
          host_(host),
          starter_(&starter),
          listener_(std::in_place, Address{Kind::pool, name}, std::bind_front(&Pool::serve, this)),
          description_{.name = name,
                       .profile = policy.name,
                       .isolation = std::string(name_of(policy.isolation)),
                       .pid = getpid(),
                       .started_at = time(nullptr),
                       .pool = {.size = size.least, .max_size = size.most, .target = size.least}} {
        sigset_t child_ended;
        sigemptyset(&child_ended);
        sigaddset(&child_ended, SIGCHLD);
        child_endings_ =
            Fd(check(signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK), "watch for children"));
    }

    void live() {
        for (Poller poller; !end_; poller.wait()) {
            members_.remove_if([](const Member& member) { return member.state == State::gone; });
            refill(poller);
            watch(poller);
            if (end_) break;
        }
        dismiss_members();
        if (starter_ != nullptr) throw Error(*end_);
        if (stoppers_.empty()) listener_->leave_last_words(*end_);
        listener_.reset();
        for (control::Link& stopper : stoppers_)
            stopper.post(control::Outcome{{.reason = Reason::exited, .exit_code = 0}});
    }

private:
    enum class State { warming, warm, taken, gone };

    struct Member {
        control::Link link;
        State state = State::warming;
        Clock::time_point warm_since;
        bool counts_as_cold = false;
    };

    uint64_t count(State state) const {
        return std::count_if(members_.begin(), members_.end(),
                             [&](const Member& each) { return each.state == state; });
    }

    Member& add_member(Warmth warmth) {
        Forked child = fork_linked([&](control::Link& pool) {
            Host host = probe_host();
            host.current_folder = host_.current_folder;
            run_pool_worker(pool, policy_, std::move(host), warmth);
        });
        children_.insert(child.pid);
        return members_.emplace_back(Member{std::move(child.link)});
    }

    void refill(Poller& poller) {
        const uint64_t target = description_.pool.target;
        const uint64_t most_at_once = std::max<uint64_t>(host_.cpus.size() / 2, 1);
        while (count(State::warm) + count(State::warming) < target && count(State::warming) < most_at_once) {
            if (Clock::now() < refill_at_) return poller.at(refill_at_, [] {});
            try {
                add_member(Warmth::warm);
            } catch (const Error& error) {
                note_failure(error.what());
            }
        }
    }

    void watch(Poller& poller) {
        listener_->watch(poller);
        for (Member& member : members_) {
            poller.on_readable(member.link.descriptor(), [this, &member] { listen_to(member); });
            if (member.state == State::warm) watch_expiry(member, poller);
        }
        watch_children(poller);
        poller.on_readable(signals_.descriptor(), [this] {
            if (ends_a_process(signals_.next().value_or(0))) end_ = "it was told to end by a signal";
        });
        if (starter_ != nullptr)
            poller.on_readable(starter_->descriptor(), [this] { end_ = "its start was cut short"; });
        if (const auto& lifetime = policy_.service.lifetime; lifetime && starter_ == nullptr) {
            poller.at(ready_at_ + *lifetime, [this, &lifetime] {
                end_ = fmt::format("lifetime of {} reached; raise it with --lifetime", to_text(*lifetime));
            });
        }
    }

    void watch_children(Poller& poller) {
        poller.on_readable(child_endings_.get(), [this] {
            signalfd_siginfo unused{};
            std::ignore = read(child_endings_.get(), &unused, sizeof unused);
            for (pid_t child = 0; (child = waitpid(-1, nullptr, WNOHANG)) > 0;) children_.erase(child);
        });
    }

    void dismiss_members() {
        members_.clear();  // the end of its link is each one's order to go
        auto next_kill = Clock::now() + patience_with_members;
        for (Poller poller; !children_.empty(); poller.wait()) {
            watch_children(poller);
            poller.at(next_kill, [&] {
                for (const pid_t child : children_) kill(child, SIGKILL);
                next_kill += patience_with_members;
            });
        }
    }

    /// One that nobody took shows that the pool is larger than the demand.
    void watch_expiry(Member& member, Poller& poller) {
        PoolState& pool = description_.pool;
        Limit<Duration> patience = policy_.service.idle;
        if (pool.target > pool.size) patience = std::min(patience.value_or(longest_surplus), longest_surplus);
        if (!patience || starter_ != nullptr) return;
        poller.at(member.warm_since + *patience, [&] {
            if (member.state != State::warm) return;
            member.state = State::gone;
            if (pool.target > pool.size) --pool.target;
        });
    }

    void listen_to(Member& member) {
        while (auto received = member.link.receive()) hear(member, received->message);
        if (!member.link.has_ended()) return;
        if (member.state == State::warming) note_failure("a supervisor was killed during set-up");
        if (member.state == State::taken) refill_at_ = std::min(refill_at_, Clock::now() + rest_after_answer);
        member.state = State::gone;
    }

    void hear(Member& member, const control::Message& message) {
        if (const auto* stale = std::get_if<control::Stale>(&message)) {
            description_.last_stale = stale->cause;
            if (member.state == State::taken) return count_as_cold(member);
            member.state = State::gone;
        }
        if (member.state == State::taken) return;
        if (const auto* refused = std::get_if<control::Refused>(&message)) {
            note_failure(refused->reason);
            member.state = State::gone;
        } else if (const auto* news = std::get_if<control::Notice>(&message)) {
            if (starter_ != nullptr && told_.insert(news->line).second) starter_->send(*news);
        } else if (const auto* described = std::get_if<control::Described>(&message)) {
            member.state = State::warm;
            member.warm_since = Clock::now();
            description_.workspace = described->description.workspace;
            description_.workspace_mode = described->description.workspace_mode;
            description_.error.clear();
            if (starter_ == nullptr || count(State::warm) < description_.pool.size) return;
            std::exchange(starter_, nullptr)->send(control::Described{description_});
            ready_at_ = Clock::now();
        }
    }

    void note_failure(const std::string& reason) {
        description_.error = reason;
        refill_at_ = Clock::now() + rest_after_failure;
        if (starter_ != nullptr && !end_) end_ = reason;
    }

    void serve(control::Link& client, control::Link::Received request) {
        if (std::holds_alternative<control::Take>(request.message) && request.descriptors.size() == 1) {
            hand_over({request.descriptors.front().get(), client.descriptor()});
        } else if (std::holds_alternative<control::Describe>(request.message)) {
            description_.pool.warm = count(State::warm);
            description_.pool.running = count(State::taken);
            client.post(control::Described{description_});
        } else if (std::holds_alternative<control::Stop>(request.message)) {
            stoppers_.push_back(std::move(client));
            end_ = "the pool was stopped";
        } else {
            fail("a pool takes no such request");
        }
    }

    void hand_over(const std::vector<int>& descriptors) {
        const auto give_to = [&](Member& member) {
            const bool is_given = member.link.send(control::Take{}, descriptors);
            if (!is_given) throw_if_crowded();
            member.state = is_given ? State::taken : State::gone;
            return is_given;
        };
        ++description_.commands;
        PoolState& pool = description_.pool;
        if (2 * count(State::warm) > pool.target)
            refill_at_ = std::max(refill_at_, Clock::now() + rest_after_take);
        for (Member& member : members_) {
            if (member.state == State::warm && give_to(member)) return;
        }
        pool.target = std::min(pool.target + 1, pool.max_size);
        for (Member& member : members_) {
            if (member.state == State::warming && give_to(member)) return count_as_cold(member);
        }
        Member& member = add_member(Warmth::cold);
        if (!give_to(member)) fail("the pool cannot start a supervisor");
        count_as_cold(member);
    }

    void count_as_cold(Member& member) {
        if (!std::exchange(member.counts_as_cold, true)) ++description_.pool.cold_starts;
    }

    const SignalInbox signals_;
    const Policy& policy_;
    const Host& host_;
    control::Link* starter_;  ///< until the first sandboxes are warm
    std::optional<ControlListener> listener_;
    Description description_;
    Fd child_endings_;

    std::list<Member> members_;  ///< the oldest first
    std::set<pid_t> children_;
    std::set<std::string> told_;
    Clock::time_point ready_at_;
    Clock::time_point refill_at_;
    std::optional<std::string> end_;
    std::list<control::Link> stoppers_;
};

}  // namespace

void run_pool(const std::string& name, PoolSize size, const Policy& policy, const Host& host,
              control::Link& starter) {
    Pool(name, size, policy, host, starter).live();
}

}  // namespace agentbox::service
