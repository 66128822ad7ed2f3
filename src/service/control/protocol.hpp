#pragma once

// What is said over the socket of a named sandbox or a pool. A connection carries one request.
//
//   client:  [Take] Exec   Signal...  [Complaints] [Drained] [Kill]  Delivered
//   server:                Started  Notice...                    Ended             Outcome
//
// A command that is refused gets its Outcome at once.

#include "core/base/error.hpp"
#include "core/frames.hpp"
#include "core/protocol.hpp"
#include "lifecycle/delivery.hpp"
#include "plan/plan.hpp"
#include "policy/profile_file.hpp"
#include "service/control/description.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::control {

/// Leads every message. A sandbox can outlive an upgrade, so this must change whenever a message does.
constexpr uint16_t version = 4;

class OtherVersion : public Error {
public:
    using Error::Error;
};

struct Empty {
    void fields(auto& /*visit*/) {}
};

// ---- Requests.

/// Descriptors: those of `spawn`, whose environment, folder and job are left to the server.
struct Exec {
    protocol::Spawn spawn;
    std::vector<PlacedSetting> settings;
    std::vector<std::string> profiles;
    std::map<std::string, std::string> callers_variables;
    std::optional<Path> callers_folder;
    std::optional<Path> result_file;
    bool is_reported = false;
    std::map<std::string, std::string> variables;  ///< for the command, under those of `settings`
    void fields(auto& visit) {
        visit(spawn, settings, profiles, callers_variables, callers_folder, result_file, is_reported,
              variables);
    }
};

/// To a pool, which hands the connection to one of its sandboxes without reading the Exec that follows.
/// Descriptors: the caller's stderr, and from the pool onwards, the connection.
struct Take : Empty {};

struct Describe : Empty {};

/// Answered with an Outcome.
struct Stop {
    std::vector<PlacedSetting> settings;
    bool is_reported = false;
    void fields(auto& visit) { visit(settings, is_reported); }
};

/// Descriptor: a socket for `ChangeTracker::serve`. Not answered.
struct Files : Empty {};

// ---- From the client of a running command, besides protocol::Signal.

struct Kill {
    Delivery cause;
    void fields(auto& visit) { visit(cause); }
};

/// Descriptors: the streams that background processes still hold.
struct Delivered {
    Delivery delivery;
    void fields(auto& visit) { visit(delivery); }
};

/// The output streams have ended, and all of them is delivered. Unless a Signal or Kill follows, this is what
/// Delivered would say, and the Outcome need not wait for that.
struct Drained {
    Delivery delivery;
    void fields(auto& visit) { visit(delivery); }
};

/// The lines among the command's errors that may tell of a file that it could not use.
struct Complaints {
    std::vector<std::string> lines;
    void fields(auto& visit) { visit(lines); }
};

// ---- Answers, besides protocol::TerminalOpened.

struct Started {
    Limit<Duration> timeout;
    Limit<Bytes> most_output;
    void fields(auto& visit) { visit(timeout, most_output); }
};

struct Suspended : Empty {};
struct Ended : Empty {};

struct Notice {
    std::string line;
    void fields(auto& visit) { visit(line); }
};

struct Outcome {
    Result result;
    void fields(auto& visit) { visit(result); }
};

/// Also says that a new sandbox or pool stands.
struct Described {
    service::Description description;
    void fields(auto& visit) { visit(description); }
};

struct Refused {
    std::string reason;
    bool is_unavailable = false;
    void fields(auto& visit) { visit(reason, is_unavailable); }

    static Refused from(const std::exception& error) {
        return {error.what(), dynamic_cast<const service::Unavailable*>(&error) != nullptr};
    }
    [[noreturn]] void rethrow() const {
        if (is_unavailable) throw service::Unavailable(reason);
        throw Error(reason);
    }
};

/// From a warm sandbox to its pool: the host is no longer as it was built from.
struct Stale {
    std::string cause;
    void fields(auto& visit) { visit(cause); }
};

using Message = std::variant<Refused, Exec, Take, Describe, Stop, Files, protocol::Signal, Kill, Delivered,
                             Started, protocol::TerminalOpened, Suspended, Ended, Notice, Outcome, Described,
                             Stale, Drained, Complaints>;

std::string encode(const Message& message);
/// Throws at anything but exactly one well-formed message of our version.
Message decode(std::string_view bytes);

class Link : public MessageStream<Message, encode, decode> {
public:
    explicit Link(Fd socket) : MessageStream(std::move(socket), largest_message) {}

    /// For news that a client which does not read can do without.
    void post_unless_behind(const Message& message) {
        if (backlog() < most_behind) post(message);
    }

private:
    static constexpr size_t largest_message = size_t{64} << 20;
    static constexpr size_t most_behind = 256;
};

}  // namespace agentbox::control
