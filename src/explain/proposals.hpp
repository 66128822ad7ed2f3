#pragma once

#include "lifecycle/result.hpp"
#include "plan/sensitive.hpp"
#include "policy/flag_text.hpp"
#include "trace/kept_keys.hpp"

namespace agentbox {

struct Proposal {
    FlagUse flag;
    std::string reason;
    std::vector<Proposal> narrower;  ///< what a folder stands for, to be asked if it is declined
};

/// Turns denials into grants to ask for. It remembers earlier rounds, since a build that stops at its first
/// missing file reveals a folder one file at a time.
class Proposer {
public:
    Proposer(const Host& host, Path workspace);

    /// Whether `denial` can be lifted by a grant that is ours to propose.
    bool can_lift(const Denial& denial) const { return wish_of(denial).has_value(); }
    std::vector<Proposal> propose(const std::vector<Denial>& denials);

private:
    std::optional<Proposal> wish_of(const Denial& denial) const;
    bool is_harmless(const Path& path) const;
    std::optional<std::string> secret_file_in(const Path& folder) const;
    bool may_stand_for_its_files(const Path& folder) const;
    std::optional<Proposal> folder_for(const Proposal& wish) const;

    const Host& host_;
    SensitivePaths sensitive_;
    KeptKeys kept_keys_;
    Path workspace_;
    std::vector<FlagUse> earlier_;
};

/// The two sides of a --ro or --rw.
struct GrantedPaths {
    Path source;
    Path destination;

    static std::optional<GrantedPaths> of(const FlagUse& flag);
    bool covers(const GrantedPaths& other) const;
};

}  // namespace agentbox
