#pragma once

#include "lifecycle/observer.hpp"
#include "trace/file_denials.hpp"

namespace agentbox {

/// --trace, and the denials of --allow-command.
class Trace final : public Observer {
public:
    /// The arguments outlive it.
    Trace(const Policy& policy, const Host& host, const PlanAdditions& additions)
        : policy_(policy), host_(host), additions_(additions) {}

    void prepare(const Plan& plan) override;
    void begin(const protocol::Spawn& command) override;
    /// A system call that seccomp reported, before it goes on.
    void observe(const ObservedCall& call);
    void report(Result& result) override;

private:
    /// A command's own execve is made in init's memory, which is closed to us.
    struct Launch {
        std::vector<std::string> places;
        std::vector<std::string> arguments;
    };

    void note_launches(const FileView& files);
    void add_programs(Result& result) const;
    /// Libraries and headers come last, so that they are what a full list leaves out.
    void add_files(Result& result) const;
    void add_denials(Result& result) const;
    std::string hint_for(const Path& program, const std::string& name, const Advisor& advisor) const;
    const Policy& policy_;
    const Host& host_;
    const PlanAdditions& additions_;
    const Plan* plan_ = nullptr;
    std::optional<TraceLog> log_;
    std::vector<Launch> launches_;
};

}  // namespace agentbox
