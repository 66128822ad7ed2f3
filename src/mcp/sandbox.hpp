#pragma once

#include "mcp/background.hpp"
#include "mcp/starter.hpp"

namespace agentbox::mcp {

/// A named sandbox that is tied to this process. Any thread may use it.
class ServedSandbox {
public:
    /// The policy outlives it.
    ServedSandbox(std::string name, const Policy& policy, Starter::Started started)
        : name_(std::move(name)), policy_(policy), started_(std::move(started)) {}

    const std::string& name() const { return name_; }
    const Policy& policy() const { return policy_; }
    bool has_ended() const { return is_readable(started_.supervisor.get()); }
    /// If it is stopped in order.
    OnExit fate_of_changes() const;
    /// Once only. Returns the exit code when nothing is left. Work that was cut short is always kept.
    int stop(bool is_cut_short);
    /// The same, but throws, and leaves it running, if its changes cannot be kept.
    int close();
    /// After a stop. If it changed nothing, `agentbox changes` no longer counts it as the last run.
    void forget_if_unchanged(const OwnFolders& own) const;

    Background background;
    std::timed_mutex shell_turn;  ///< the shell's state goes from one line to the next
    std::timed_mutex write_turn;  ///< so that of two edits to a file neither is lost

private:
    int ask_to_stop(bool is_cut_short);
    void wait_for_end();

    std::string name_;
    const Policy& policy_;
    Starter::Started started_;
    std::string unchanged_run_;  ///< its id, once it has stopped with no changes
};

/// All of a server's sandboxes. Any thread may use it.
class Sandboxes {
public:
    /// Forks, so it comes before any thread. With `has_main`, one serves the calls that name none. Throws if
    /// the policy gives no sandbox.
    Sandboxes(const Policy& policy, const Host& host, bool has_main);

    bool has_main() const { return main_ != nullptr; }
    /// agentbox's copy inside.
    const std::string& own_program() const { return own_program_; }
    /// What a model should know of them.
    const std::string& instructions() const { return instructions_; }

    // These throw an Error whose text is for the model.
    /// Gives the new one's id, which cannot be guessed.
    std::string create();
    /// An empty id means the main one.
    std::shared_ptr<ServedSandbox> find(const std::string& id);
    void close(const std::string& id);

    /// Stops them all, and returns the server's exit code.
    int stop(bool is_cut_short);

private:
    enum Kind : size_t { main_one, created_one };
    std::shared_ptr<ServedSandbox> start(Kind kind);

    OwnFolders own_folders_;
    std::string own_program_;
    std::vector<Policy> policies_;  ///< by Kind
    Starter starter_;
    std::shared_ptr<ServedSandbox> main_;
    std::string instructions_;
    std::mutex creation_;  ///< held while one is started or stopped
    bool has_stopped_ = false;
    bool has_created_ = false;
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<ServedSandbox>> created_;
};

}  // namespace agentbox::mcp
