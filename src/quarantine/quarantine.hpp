#pragma once

// Under a writable workspace, some writes must not take effect on the host:
//
//   DivertedConfig   git's configuration; harmless keys pass
//   Shadow           folders of hooks and settings; what git checked out passes
//   Guard            all else that the host would execute, undone after the fact
//   MaskFile         masked files; nothing passes
//
// What does not pass is kept as held changes. plan/protections.cpp decides which path gets which.

#include "quarantine/config_merge.hpp"
#include "quarantine/guard.hpp"
#include "quarantine/masks.hpp"
#include "quarantine/shadow.hpp"

namespace agentbox::quarantine {

class Quarantine {
public:
    struct Outcome {
        HeldWrites held;
        std::vector<Path> unsearched;
        std::vector<Path> uncovered;  ///< the host replaced them, and with them went their mounts
        std::vector<std::string> errors;
        bool has_waiting_files = false;
    };

    /// Before the sandbox is built. The arguments outlive it.
    Quarantine(const Policy& policy, const Host& host, const Plan& plan);

    void attach(int scratch) { scratch_.emplace(scratch, Tree::Modes::override); }
    /// Files that were written after `settled` wait for the next time, since git may not be done with them.
    /// With the sandbox's `init`, it can tell some of the user's edits from the command's.
    Outcome review(FileTime settled, pid_t init = -1);
    /// For a sandbox that has had no process since the last review: all changes since then are the user's.
    void start_anew();
    /// Once the sandbox is gone.
    void finish() const;

private:
    void exchange_copies(FileTime settled, Outcome& outcome);

    const Policy& policy_;
    const Host& host_;
    const Plan& plan_;
    std::optional<Tree> scratch_;
    std::optional<History> history_;
    Guard guard_;
    std::optional<Sleep> sleep_;  ///< from before the last review, if that left nothing waiting
    std::vector<DivertedConfig> configs_;
    std::vector<Shadow> shadows_;
    std::vector<MaskFile> masks_;
    std::map<Path, ino_t> covered_;
};

}  // namespace agentbox::quarantine
