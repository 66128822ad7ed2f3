#pragma once

#include "host/host_command.hpp"
#include "policy/policy.hpp"

namespace agentbox::ssh {

/// The caller's own ssh and git, which alone know what their settings come to. They run outside, before the
/// command starts.
class HostTools {
public:
    /// The host outlives it.
    HostTools(const Policy& policy, const Host& host);

    /// Its output, or nothing if it fails.
    std::optional<std::string> run(const std::string& line) const;

    struct GitValue {
        std::string text;
        bool is_the_projects = false;  ///< and so not to be trusted
    };
    /// The values of a key in the workspace, the one that counts last. `type` is a flag such as --type=path.
    /// Throws if git cannot tell, since a setting that went unread may be one that narrows the keys.
    std::vector<GitValue> git_values(const std::string& key, const std::string& type = "--no-type") const;
    /// The last that is the caller's own; empty if there is none.
    std::string own_git_value(const std::string& key, const std::string& type = "--no-type") const;

    /// Whether the project holds it, or the sandbox may write it.
    bool is_untrusted(const Path& path) const;
    /// Throws if that is so of a file, or of a symlink on the way to it.
    void require_own_file(const Path& file) const;
    /// The same for the files that a shell line names.
    void require_own_command(const std::string& line) const;
    const Host& host() const { return host_; }

private:
    const Host& host_;
    Path workspace_;
    std::vector<Path> untrusted_;
    HostShell shell_;
};

/// As one word of a shell line.
std::string shell_word(const std::string& text);

/// From "TYPE BASE64 [COMMENT]".
std::optional<std::string> key_in_line(std::string_view line);
std::string line_for_key(const std::string& key);

}  // namespace agentbox::ssh
