#pragma once

#include "core/channel.hpp"
#include "core/root.hpp"

namespace agentbox {

/// The first process of a sandbox. It raises the walls, serves the supervisor, and kills what is left when
/// the supervisor hangs up or dies. It is born with every signal blocked.
class Init {
public:
    explicit Init(Fd supervisor) : supervisor_(std::move(supervisor), largest_request) {}
    Init(const Init&) = delete;
    virtual ~Init() = default;

    /// Its whole life.
    [[noreturn]] void run();

protected:
    // What a backend supplies, in the order of their use.
    virtual void raise_walls() = 0;
    /// Returns when the supervisor hangs up, or the sandbox's only command has ended.
    virtual void serve() = 0;
    virtual bool has_started_command() const = 0;
    virtual protocol::Emptied kill_everything() = 0;

    // The steps that `raise_walls` is made of.
    /// All but the user and pid namespaces, which init is born in. The supervisor plans meanwhile.
    static void enter_namespaces();
    void receive_spec();
    /// Returns what the supervisor sends with its word to go on.
    std::vector<Fd> wait_for_supervisor();
    /// Takes the sandbox's ids, makes the mounts, and opens the gate's listeners.
    void build_root(Root& root);
    /// From here on, no process of the sandbox's user can inspect init.
    void finish_set_up() const;
    void report_ready();

    Channel supervisor_;
    Spec spec_;
    std::string backend_data_;
    std::vector<Fd> backend_descriptors_;
    Handover handover_;
    Fd socket_requests_;
    Fd oom_score_;

private:
    template <typename Expected>
    Channel::Received expect();

    mode_t callers_mask_ = 0;
    Fd image_lock_;
};

/// Init under namespace isolation. What a subclass does in `serve` happens behind the walls, with no more
/// rights than the command has.
class NamespaceInit : public Init {
protected:
    using Init::Init;
    void raise_walls() final;

    Fd calls_;  ///< where the system calls arrive that init answers itself; may be empty
};

}  // namespace agentbox
