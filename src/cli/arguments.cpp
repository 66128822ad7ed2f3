// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// No real argument can hold a null byte.
constexpr std::string_view syntax_request{"-\0", 2};

void print_help(const Syntax& syntax, const std::vector<KnownFlag>& known) {
    std::string text = fmt::format("{}\n\nOptions:\n", trim(syntax.usage));
    for (const KnownFlag& flag : known) {
        if (flag.help.empty()) continue;
        text += fmt::format("  {:<30} {}\n",
                            fmt::format("{} {}", fmt::join(split(flag.names, ','), ", "), flag.placeholder),
                            flag.help);
    }
    print(text);
}

std::string complain_of_unknown(const std::vector<KnownFlag>& known, std::string_view name) {
    std::vector<std::string_view> names;
    names.reserve(known.size());
    for (const KnownFlag& flag : known) names.push_back(flag.names.substr(flag.names.find("--")));
    return fmt::format("unknown option {}; did you mean {}?", name, nearest(name, names));
}

struct Sorted {
    std::vector<std::string> flag_words;
    std::vector<const KnownFlag*> used;
};

/// Tells flags from operands. CLI11 2.1 cannot stop at the first operand and still reject unknown flags.
Sorted sort_words(const Syntax& syntax, const std::vector<KnownFlag>& known, Arguments arguments,
                  ParsedArguments& parsed) {
    Sorted sorted;
    auto word = arguments.begin();
    for (; word != arguments.end() && *word != "--"; ++word) {
        if (word->size() < 2 || !word->starts_with('-')) {
            if (syntax.ends_at_operand) break;
            parsed.operands.push_back(*word);
            continue;
        }
        const std::string name = word->substr(0, word->starts_with("--") ? word->find('=') : 2);
        const KnownFlag* flag = find_flag(known, name);
        const bool has_value = name.size() < word->size();
        const bool needs_next = flag != nullptr && !flag->placeholder.empty() && !has_value;
        std::string mistake;
        if (flag == nullptr) {
            mistake = complain_of_unknown(known, name);
        } else if (flag->placeholder.empty() && has_value) {
            mistake = name + " takes no value";
        } else if (needs_next ? word + 1 == arguments.end() || word[1].empty()
                              : word->ends_with('=') && word->size() == name.size() + 1) {
            mistake = fmt::format("{} needs a value: {}", name, flag->placeholder);
        }
        if (!mistake.empty()) {
            if (!parsed.error) parsed.error = mistake;
            // Where the command starts is now unknown, so a later --json may still be ours.
            const auto end = std::find(word, arguments.end(), "--");
            if (std::find(word, end, "--json") != end && find_flag(known, "--json") != nullptr)
                parsed.flags["--json"];
            return sorted;
        }
        if (!contains(sorted.used, flag)) sorted.used.push_back(flag);
        // Joined, so that CLI11 cannot take a value for a flag.
        sorted.flag_words.push_back(needs_next ? fmt::format("{}={}", flag->long_name(), *++word) : *word);
    }
    if (word != arguments.end() && *word == "--") ++word;
    parsed.operands.insert(parsed.operands.end(), word, arguments.end());
    return sorted;
}

void take_flag(const KnownFlag& flag, const std::string& value, ParsedArguments& parsed) {
    const std::string name = flag.long_name();
    if (flag.option == nullptr && name != "--set") {
        if (name == "--profile") {
            parsed.profiles.push_back(value);
        } else {
            parsed.flags[name] = value;
        }
        return;
    }
    const Origin origin{name, read_link(AT_FDCWD, "/proc/self/cwd").value_or("/")};
    try {
        parsed.settings.push_back({flag.option != nullptr ? setting_from_flag(*flag.option, *flag.flag, value)
                                                          : setting_from_assignment(value),
                                   origin});
    } catch (const Error& error) {
        if (!parsed.error) parsed.error = fmt::format("{}: {}", name, error.what());
    }
}

std::vector<KnownFlag> own_flags(const Syntax& syntax) {
    std::vector<KnownFlag> known{{"-h,--help", "", "show this help"}};
    for (const CommandFlag& flag : syntax.flags) known.push_back({flag.name, flag.placeholder, flag.help});
    return known;
}

/// Building the table of policy options would be a tenth of an exec's start.
bool may_need_policy_flags(const Syntax& syntax, Arguments arguments) {
    return std::any_of(arguments.begin(), arguments.end(), [&](const std::string& word) {
        return word.starts_with('-') && word != "--" &&
               !any_of(syntax.flags, [&](const CommandFlag& flag) { return flag.name == word; });
    });
}

}  // namespace

std::vector<KnownFlag> known_flags(const Syntax& syntax) {
    std::vector<KnownFlag> known = own_flags(syntax);
    if (!syntax.takes_policy) return known;
    const auto help_for = [&](std::string_view key, std::string_view help) {
        return syntax.shown_keys.empty() || contains(syntax.shown_keys, key) ? help : "";
    };
    known.push_back(
        {"-p,--profile", "NAME|FILE", help_for("", "a profile to lay over the last (default: high)")});
    known.push_back({"--set", "KEY=VALUE", help_for("", "set any profile key")});
    for (const Option& option : options()) {
        for (const Flag& flag : option.flags)
            known.push_back(
                {flag.names, flag.placeholder, help_for(option.key, option.help), &option, &flag});
    }
    return known;
}

const KnownFlag* find_flag(const std::vector<KnownFlag>& known, std::string_view name) {
    for (const KnownFlag& flag : known) {
        if (flag.names.starts_with(name) || flag.names.ends_with(name)) {
            if (contains(split(flag.names, ','), name)) return &flag;
        }
    }
    return nullptr;
}

Syntax syntax_of(int (*main)(Arguments), const std::string& action) {
    std::vector<std::string> arguments{std::string(syntax_request)};
    if (!action.empty()) arguments.insert(arguments.begin(), action);
    try {
        main(arguments);
    } catch (const Syntax& syntax) {
        return syntax;
    }
    fail("a command did not read its arguments");
}

void ParsedArguments::throw_if_wrong() const {
    if (error) throw Error(*error);
}

ParsedArguments parse_arguments(const Syntax& syntax, Arguments arguments) {
    if (!arguments.empty() && arguments.back() == syntax_request) throw Syntax(syntax);
    const bool needs_policy_flags = may_need_policy_flags(syntax, arguments);
    const std::vector<KnownFlag> known = needs_policy_flags ? known_flags(syntax) : own_flags(syntax);
    ParsedArguments parsed;
    Sorted sorted = sort_words(syntax, known, arguments, parsed);
    if (sorted.used.empty()) return parsed;

    // Nothing is left to decide about these, and merely waking CLI11 is a twentieth of a pooled run.
    if (!needs_policy_flags) {
        for (const std::string& word : sorted.flag_words) {
            const std::string name = word.substr(0, word.find('='));
            parsed.flags[name] = word.substr(std::min(name.size() + 1, word.size()));
        }
        return parsed;
    }

    // Declaring only the flags in use keeps CLI11's cost off the start.
    CLI::App app;
    app.set_help_flag();
    std::map<const CLI::Option*, std::pair<const KnownFlag*, size_t>> declared;
    for (const KnownFlag* flag : sorted.used) {
        const std::string names(flag->names);
        CLI::Option* option = flag->placeholder.empty() ? app.add_flag(names) : app.add_option(names);
        declared[option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)] = {flag, 0};
    }
    try {
        std::reverse(sorted.flag_words.begin(), sorted.flag_words.end());
        app.parse(sorted.flag_words);
    } catch (const CLI::ParseError& error) {
        if (!parsed.error) parsed.error = error.what();
    }
    for (const CLI::Option* option : app.parse_order()) {
        auto& [flag, taken] = declared.at(option);
        take_flag(*flag, flag->placeholder.empty() ? "" : option->results().at(taken++), parsed);
    }
    if (parsed.has("--help")) {
        print_help(syntax, known);
        parsed.help_shown = true;
    }
    return parsed;
}

}  // namespace agentbox
