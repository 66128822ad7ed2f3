#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox {

/// One file of patterns, as gitignore(5) defines them. No wall depends on the answer.
class IgnoreRules {
public:
    explicit IgnoreRules(std::string_view text);

    /// What the last pattern that matches says of `path`, which starts at the file's folder.
    std::optional<bool> ignores(std::string_view path, bool is_folder) const;

private:
    struct Rule {
        std::vector<std::string> names;
        bool is_exception = false;
        bool needs_folder = false;
    };
    std::vector<Rule> rules_;
};

}  // namespace agentbox
