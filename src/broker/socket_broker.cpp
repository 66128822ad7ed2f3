#include "broker/socket_broker.hpp"

#include <csignal>
#include <map>

#include "broker/call_listener.hpp"
#include "broker/socket_call.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

/// Interrupts this thread's system calls while it lives. No flag keeps one connect from blocking, and
/// O_NONBLOCK is the command's to change. A later connect takes up where an interrupted one left off.
/// Closing the last descriptor of a socket with SO_LINGER blocks too.
class Interruptions {
public:
    Interruptions() { set({{0, 200'000}, {0, 200'000}}); }
    Interruptions(const Interruptions&) = delete;
    ~Interruptions() { set({}); }

    static void prepare() {
        struct sigaction action {};
        action.sa_handler = [](int) {};
        check(sigaction(SIGURG, &action, nullptr), proxy_step);
        sigaddset(&action.sa_mask, SIGURG);
        pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
        sigevent event{.sigev_signo = SIGURG, .sigev_notify = SIGEV_THREAD_ID};
        event._sigev_un._tid = gettid();
        check(timer_create(CLOCK_MONOTONIC, &event, &timer), proxy_step);
    }

private:
    static void set(itimerspec times) { timer_settime(timer, 0, &times, nullptr); }
    static inline timer_t timer{};
};

/// Hears every call before InitBroker does, since init's own sendmsg is among them.
class SocketBroker {
public:
    SocketBroker(Fd calls, Fd to_init) : listener_(std::move(calls)), to_init_(std::move(to_init)) {
        listener_.wake_synchronously();
    }

    void serve() try {
        for (Poller poller;; poller.wait()) {
            poller.on_readable(listener_.descriptor(), [this] {
                const auto request = listener_.receive();
                if (!request) return;
                SocketCall call;
                call.request = *request;
                advance(std::move(call));
            });
            poller.on_readable(to_init_.descriptor(), [this] {
                if (const auto response = to_init_.receive())
                    listener_.respond(response->id, response->verdict);
            });
            if (blocked_.empty()) continue;
            poller.at(blocked_.begin()->first,
                      [this] { advance(std::move(blocked_.extract(blocked_.begin()).mapped())); });
        }
    } catch (...) {
        _exit(EXIT_FAILURE);  // init could not even report it
    }

private:
    void advance(SocketCall&& next) {
        const Interruptions until_the_call_is_gone;
        SocketCall call = std::move(next);
        if (answer(call)) return;
        const auto now = Clock::now();
        const auto pause = std::clamp<Clock::duration>((now - call.last_progress) / 4, 50us, 20ms);
        blocked_.emplace(now + pause, std::move(call));
    }

    /// False if the call must wait.
    bool answer(SocketCall& call) {
        const seccomp_notif request = call.request;
        if (!is_socket_call(request.data.nr)) return to_init_.send(request);
        // First, so that the checks below are of this thread, and not of a later one with its id.
        const SocketCaller caller(static_cast<pid_t>(request.pid));
        if (SocketProxy::instance->is_inits_own(caller.thread)) {
            listener_.respond(request.id, {});
        } else if (listener_.is_waiting(request.id)) {
            const std::optional<long> result = call.attempt(caller);
            if (!result) return false;
            call = {};  // the caller may close its socket next, and expect it to be gone
            listener_.respond(request.id, static_cast<int>(std::max(-*result, 0L)), std::max(*result, 0L));
        }
        return true;
    }

    CallListener listener_;
    CallRelay to_init_;
    std::multimap<Clock::time_point, SocketCall> blocked_;  ///< by the time of the next attempt
};

}  // namespace

Fd divert_socket_calls(Fd calls, const Spec& spec) {
    SocketProxy* const proxy = SocketProxy::instance;
    if (proxy == nullptr) return calls;
    std::pair<Fd, Fd> others = make_socket_pair(SOCK_SEQPACKET);
    std::shared_ptr<SocketBroker> broker;
    proxy->run([&] {
        proxy->unshare_descriptors(spec.landlock);
        Interruptions::prepare();
        const SocketCaller init(1);
        const auto copy = [&](const Fd& own) {
            return Fd(check(init.descriptor(own.get()).release(), proxy_step));
        };
        broker = std::make_shared<SocketBroker>(copy(calls), copy(others.second));
    });
    proxy->start([broker] { broker->serve(); });
    return std::move(others.first);
}

}  // namespace agentbox
