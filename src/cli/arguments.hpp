#pragma once

#include <map>
#include <optional>
#include <span>

#include "policy/layers.hpp"

namespace agentbox {

using Arguments = std::span<const std::string>;

/// A flag of one command that is not a profile key.
struct CommandFlag {
    std::string_view name;
    std::string_view placeholder;  ///< empty for a flag with no argument
    std::string_view help;
};

struct Syntax {
    std::string_view usage;  ///< what --help prints above the flags
    std::vector<CommandFlag> flags;
    bool takes_policy = false;     ///< --profile, --set and the option table
    bool ends_at_operand = false;  ///< all from the first operand on is left as it is
    /// If given, --help and completions show only these keys' flags. The others are still parsed.
    std::vector<std::string_view> shown_keys;
};

/// Any flag that a command takes.
struct KnownFlag {
    std::string_view names;
    std::string_view placeholder;
    std::string_view help;  ///< empty for one that is not shown
    const Option* option = nullptr;
    const Flag* flag = nullptr;

    std::string long_name() const { return std::string(names.substr(names.find("--"))); }
};

std::vector<KnownFlag> known_flags(const Syntax& syntax);
/// Null if there is none.
const KnownFlag* find_flag(const std::vector<KnownFlag>& known, std::string_view name);

/// What a command would parse after `action`, which may be empty. Each command parses before it acts, and
/// is stopped there.
Syntax syntax_of(int (*main)(Arguments), const std::string& action);

struct ParsedArguments {
    std::map<std::string, std::string> flags;  ///< the command's own, by name
    std::vector<std::string> profiles;
    std::vector<PlacedSetting> settings;
    std::vector<std::string> operands;
    /// The first mistake. `flags` is filled all the same, so that it can be reported as they ask.
    std::optional<std::string> error;
    bool help_shown = false;

    bool has(const std::string& flag) const { return flags.contains(flag); }
    void throw_if_wrong() const;
};

/// Prints the help if it is asked for.
ParsedArguments parse_arguments(const Syntax& syntax, Arguments arguments);

}  // namespace agentbox
