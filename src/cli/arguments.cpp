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

bool is_flag(const std::string& word) {
    return word.size() > 1 && word.starts_with('-') && word != "--";
}

std::string_view name_in(std::string_view word) {
    return word.substr(0, word.starts_with("--") ? word.find('=') : 2);
}

std::string complain_of_unknown(const std::vector<KnownFlag>& known, std::string_view name) {
    std::vector<std::string_view> names;
    names.reserve(known.size());
    for (const KnownFlag& flag : known) names.push_back(flag.names.substr(flag.names.find("--")));
    return fmt::format("unknown option {}; did you mean {}?", name, nearest(name, names));
}

/// CLI11 compares each new option with all the others, so it is told only of those that some word names.
std::vector<const KnownFlag*> flags_named_in(Arguments arguments, const std::vector<KnownFlag>& known) {
    std::vector<const KnownFlag*> named;
    for (const std::string& word : arguments) {
        const KnownFlag* flag = is_flag(word) ? find_flag(known, name_in(word)) : nullptr;
        if (flag != nullptr && !contains(named, flag)) named.push_back(flag);
    }
    return named;
}

std::string complain_of_value(const KnownFlag& flag) {
    if (flag.placeholder.empty()) return flag.long_name() + " takes no value";
    return fmt::format("{} needs a value: {}", flag.long_name(), flag.placeholder);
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
    ParsedArguments parsed;
    const auto complain = [&](std::string mistake) {
        if (!parsed.error) parsed.error = std::move(mistake);
    };

    CLI::App app;
    app.set_help_flag();
    app.allow_extras()->prefix_command(syntax.ends_at_operand);
    std::map<const CLI::Option*, std::pair<const KnownFlag*, size_t>> declared;  // with how many were taken
    for (const KnownFlag* flag : flags_named_in(arguments, known)) {
        const std::string names(flag->names);
        CLI::Option* option = flag->placeholder.empty() ? app.add_flag(names) : app.add_option(names);
        declared[option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)] = {flag, 0};
    }
    try {
        app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::ParseError& error) {
        const KnownFlag* last = find_flag(known, arguments.back());
        complain(last != nullptr ? complain_of_value(*last) : error.what());
    }

    // What is left are the unknown flags and the operands.
    const std::vector<std::string> rest = app.remaining();
    auto word = rest.begin();
    for (; word != rest.end() && *word != "--" && (is_flag(*word) || !syntax.ends_at_operand); ++word) {
        if (is_flag(*word)) complain(complain_of_unknown(known, name_in(*word)));
        if (!is_flag(*word)) parsed.operands.push_back(*word);
    }
    parsed.operands.insert(parsed.operands.end(), word != rest.end() && *word == "--" ? word + 1 : word,
                           rest.end());

    // CLI11 would take the next word for the value of "--name=", and lets any flag have one.
    for (const std::string& given : arguments.first(arguments.size() - (rest.end() - word))) {
        const KnownFlag* flag = is_flag(given) ? find_flag(known, name_in(given)) : nullptr;
        const std::string_view value = std::string_view(given).substr(name_in(given).size());
        if (flag != nullptr && (flag->placeholder.empty() ? !value.empty() : value == "="))
            complain(complain_of_value(*flag));
    }
    for (const CLI::Option* option : app.parse_order()) {
        auto& [flag, taken] = declared.at(option);
        const std::string value = flag->placeholder.empty() ? "" : option->results().at(taken++);
        if (!flag->placeholder.empty() && value.empty()) complain(complain_of_value(*flag));
        take_flag(*flag, value, parsed);
    }
    // After a mistake it is unknown where the command starts, so a later --json may still be ours.
    const auto end = std::ranges::find(arguments, "--");
    if (parsed.error && find_flag(known, "--json") != nullptr &&
        std::find(arguments.begin(), end, "--json") != end)
        parsed.flags["--json"];
    if (parsed.has("--help")) {
        print_help(syntax, known);
        parsed.help_shown = true;
    }
    return parsed;
}

}  // namespace agentbox
