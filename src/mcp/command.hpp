#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/base/fd.hpp"
#include "lifecycle/result.hpp"
#include "mcp/excerpt.hpp"
#include "policy/profile_file.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::mcp {

/// What to run in a sandbox.
struct Errand {
    std::vector<std::string> command;
    std::string input;
    std::vector<PlacedSetting> settings;
    bool greets = false;  ///< its first byte on stdout is no output, but says that it has begun
};

/// What agentbox has to tell the model besides a command's output.
struct News {
    std::vector<Denial> denials;
    std::vector<std::string> notices;

    /// Keeps the newest.
    void note(std::string_view line);
    void add(const News& more);
    void add(const Result& result);
};

struct Hooks {
    int cancelled = -1;  ///< once readable, the command is killed
    std::function<void(std::string_view line)> on_notice;
    /// If given, it gets the output as it comes, and the result gets none.
    std::function<void(std::string_view out, std::string_view err)> on_output;
};

/// Blocks. Throws if the sandbox cannot be reached.
Result run_errand(const std::string& sandbox, const Errand& errand, const Hooks& hooks);

/// A command whose output can be taken while it runs. Any thread may use it. It is killed when this ends.
class Command {
public:
    struct State {
        bool has_greeted = false;
        Excerpt out;
        Excerpt err;
        std::string last_line;
        News news;
        std::optional<Result> result;  ///< once it has ended
    };

    Command(const std::string& sandbox, Errand errand);
    Command(const Command&) = delete;
    ~Command();

    void kill();
    /// Returns when the command has ended, `is_enough` holds, or the time has come.
    void wait(Clock::time_point until, const std::function<bool(const State&)>& is_enough);
    auto with_state(const auto& use) {
        const std::scoped_lock lock(mutex_);
        return use(state_);
    }

private:
    void live(const std::string& sandbox, const Errand& errand);

    std::mutex mutex_;
    std::condition_variable changed_;
    State state_;
    Fd killed_;
    std::thread thread_;
};

Fd make_event();
bool is_readable(int descriptor);

}  // namespace agentbox::mcp
