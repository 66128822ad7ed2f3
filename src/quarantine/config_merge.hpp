#pragma once

#include "plan/plan.hpp"
#include "quarantine/held_writes.hpp"

namespace agentbox::quarantine {

/// What becomes of a command's edit of a git configuration file.
struct ConfigMerge {
    std::string accepted;                   ///< the host's text, with the harmless keys
    std::optional<HeldWrites::Write> held;  ///< the same with all keys, if there are others
};

/// The command turned `before` into `after`, and `file` holds `on_host`, or did before it was written.
ConfigMerge merge_config(const Path& file, const Version& on_host, std::string_view before,
                         const std::string& after, const Plan& plan);

/// A configuration file of which git inside has a private copy.
class DivertedConfig {
public:
    /// `copy` is its path on the scratch space, and starts with `shown`.
    DivertedConfig(Path file, std::string copy, std::string shown);

    /// Takes the command's edits to the host, and then the host's to the command.
    void exchange(const Tree& scratch, const Plan& plan, bool hides_credentials, HeldWrites& held);

private:
    bool write_to_host(const std::string& expected, const std::string& text) const;

    Path file_;
    std::string copy_;
    std::string in_copy_;  ///< this and the next are as we last saw them
    std::string on_host_;
};

}  // namespace agentbox::quarantine
