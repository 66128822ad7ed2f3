// The only file that includes CLI11, which is slow to compile.

#include "cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <set>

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

/// The words that CLI11 may see, and the flags among them.
struct OptionWords {
    size_t count = 0;
    std::set<const KnownFlag*> flags;
    std::optional<std::string> mistake;  ///< in the word that follows them
};

/// CLI11 reads on past an unknown option, and takes the next word for the value of "--name=". The words of a
/// hostile command would then pass for our options, so it is shown none from the first mistake on.
OptionWords find_options(const Syntax& syntax, const std::vector<KnownFlag>& known, Arguments arguments) {
    OptionWords found;
    for (size_t& at = found.count; at < arguments.size() && arguments[at] != "--"; ++at) {
        const std::string_view word = arguments[at];
        if (word.size() < 2 || !word.starts_with('-')) {
            if (syntax.ends_at_operand) break;
            continue;
        }
        const std::string_view name = word.substr(0, word.starts_with("--") ? word.find('=') : 2);
        const std::string_view rest = word.substr(name.size());
        const KnownFlag* flag = find_flag(known, name);
        if (flag == nullptr) {
            found.mistake = complain_of_unknown(known, name);
        } else if (flag->placeholder.empty()) {
            if (!rest.empty()) found.mistake = fmt::format("{} takes no value", name);
        } else if (rest == "=" ||
                   (rest.empty() && (at + 1 == arguments.size() || arguments[at + 1].empty()))) {
            found.mistake = fmt::format("{} needs a value: {}", name, flag->placeholder);
        } else if (rest.empty()) {
            ++at;
        }
        if (found.mistake) break;
        found.flags.insert(flag);
    }
    return found;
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

}  // namespace

std::vector<KnownFlag> known_flags(const Syntax& syntax) {
    std::vector<KnownFlag> known{{"-h,--help", "", "show this help"}};
    for (const CommandFlag& flag : syntax.flags) known.push_back({flag.name, flag.placeholder, flag.help});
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
    const std::vector<KnownFlag> known = known_flags(syntax);
    const OptionWords options = find_options(syntax, known, arguments);
    const Arguments ours = arguments.first(options.count);
    const Arguments rest = arguments.subspan(options.count);
    ParsedArguments parsed{.error = options.mistake};

    CLI::App app;
    app.set_help_flag();
    app.allow_extras();
    // Declaring only the flags in use keeps CLI11's cost off the start.
    std::map<const CLI::Option*, std::pair<const KnownFlag*, size_t>> declared;  // with how many were taken
    for (const KnownFlag* flag : options.flags) {
        const std::string names(flag->names);
        CLI::Option* option = flag->placeholder.empty() ? app.add_flag(names) : app.add_option(names);
        declared[option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)] = {flag, 0};
    }
    app.parse(std::vector<std::string>(ours.rbegin(), ours.rend()));
    for (const CLI::Option* option : app.parse_order()) {
        auto& [flag, taken] = declared.at(option);
        take_flag(*flag, flag->placeholder.empty() ? "" : option->results().at(taken++), parsed);
    }
    parsed.operands = app.remaining();
    if (options.mistake) {
        // Where the command starts is now unknown, so a later --json may still be ours.
        const auto end = std::ranges::find(rest, "--");
        if (find_flag(known, "--json") != nullptr && std::find(rest.begin(), end, "--json") != end)
            parsed.flags["--json"];
    } else if (!rest.empty()) {
        parsed.operands.insert(parsed.operands.end(), rest.begin() + (rest.front() == "--" ? 1 : 0),
                               rest.end());
    }
    if (parsed.has("--help")) {
        print_help(syntax, known);
        parsed.help_shown = true;
    }
    return parsed;
}

}  // namespace agentbox
