// Everything is read from what the commands themselves parse and print as usage, so it cannot drift.

#include "cli/suggestions.hpp"

#include <utility>

#include "cli/commands.hpp"
#include "cli/stored_names.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Also = Suggestions::Also;
using Words = std::vector<std::string_view>;

bool is_literal(std::string_view word) {
    return word.front() >= 'a' && word.front() <= 'z';
}

std::string_view without_brackets(std::string_view word) {
    word.remove_prefix(std::min(word.find_first_not_of("[("), word.size()));
    return word.substr(0, word.find_first_of("])."));
}

/// The operands in each line of the form "agentbox NAME ...", without the flags and their values.
std::vector<Words> forms_of(std::string_view name, const Syntax& syntax) {
    const std::vector<KnownFlag> known = known_flags(syntax);
    const std::string start = fmt::format("agentbox {} ", name);
    const std::string_view usage = trim(syntax.usage);
    std::vector<Words> forms;
    for (std::string_view line : split(usage.substr(0, usage.find("\n\n")), '\n')) {
        if (line.find(start) == std::string_view::npos) continue;
        line.remove_prefix(line.find(start) + start.size());
        Words& form = forms.emplace_back();
        bool is_value = false;
        for (const std::string_view written : split(line.substr(0, line.find("  ")), ' ')) {
            const std::string_view word = without_brackets(written);
            if (std::exchange(is_value, false) || word.empty() || word == "OPTIONS" || word == "|") continue;
            if (!word.starts_with('-')) form.push_back(word);
            if (const KnownFlag* flag = find_flag(known, word)) is_value = !flag->placeholder.empty();
        }
    }
    return forms;
}

class Suggester {
public:
    explicit Suggester(std::string_view typed) : typed_(typed) {}

    Suggestions take() { return std::move(found_); }

    void offer(std::string_view word, std::string_view description = {}) {
        const std::string whole = fmt::format("{}{}", settled_, word);
        if (whole.starts_with(typed_) && printable(whole) == whole) found_.words[whole] = description;
    }

    void offer_for(const Command& command, Arguments before) {
        const bool has_action = !before.empty() && !before.front().starts_with('-');
        const Syntax syntax = syntax_of(command.main, has_action ? before.front() : "");
        const std::vector<KnownFlag> known = known_flags(syntax);
        Words operands;
        bool takes_flags = true;
        for (auto word = before.begin(); word != before.end(); ++word) {
            const KnownFlag* flag = takes_flags ? find_flag(known, *word) : nullptr;
            if (takes_flags && *word == "--") {
                takes_flags = false;
            } else if (flag != nullptr && !flag->placeholder.empty()) {
                if (++word == before.end()) return offer_values(*flag);
            } else if (!takes_flags || !word->starts_with('-')) {
                operands.push_back(*word);
            }
        }

        const Words placeholders = placeholders_after(operands, forms_of(command.name, syntax));
        if (contains(placeholders, "ARG")) {
            found_.also = Also::files;
        } else if (takes_flags && typed_.starts_with('-')) {
            offer_flags(known);
        } else {
            for (const std::string_view placeholder : placeholders) offer_operands(command, placeholder);
        }
    }

private:
    /// What stands next in each form that fits. Past a COMMAND that is always ARG.
    static Words placeholders_after(const Words& operands, const std::vector<Words>& forms) {
        Words next;
        for (const Words& form : forms) {
            size_t at = 0;
            for (; at < std::min(operands.size(), form.size()); ++at) {
                if (form[at] == "COMMAND") return {"ARG"};
                if (is_literal(form[at]) && !contains(split(form[at], '|'), operands[at])) break;
            }
            if (at == operands.size() && at < form.size()) next.push_back(form[at]);
            if (at == form.size() && at > 0 && (form.back() == "PATH" || form.back() == "FILE"))
                next.push_back(form.back());
        }
        return next;
    }

    void offer_flags(const std::vector<KnownFlag>& known) {
        const std::string_view name = typed_.substr(0, typed_.find('='));
        if (const KnownFlag* flag = find_flag(known, name); flag != nullptr && name != typed_) {
            settled_ = typed_.substr(0, name.size() + 1);
            return offer_values(*flag);
        }
        for (const KnownFlag& flag : known) {
            if (!flag.help.empty()) offer(flag.long_name(), flag.help);
        }
    }

    void offer_values(const KnownFlag& flag) {
        if (flag.long_name() == "--set") return offer_settings();
        if (flag.option != nullptr) offer_choices(*flag.option);
        offer_stored(flag.long_name());
        offer_paths(flag.placeholder);
    }

    void offer_settings() {
        const std::string_view setting = typed_.substr(settled_.size());
        for (const Option& option : options()) {
            const std::string start = fmt::format("{}=", option.key);
            if (!setting.starts_with(start)) {
                offer(start, option.help);
                continue;
            }
            settled_ = typed_.substr(0, settled_.size() + start.size());
            return offer_choices(option);
        }
    }

    void offer_choices(const Option& option) {
        const bool is_boolean = option.binding.type == ValueType::boolean;
        for (const std::string_view choice : is_boolean ? Words{"true", "false"} : option.binding.choices)
            offer(choice);
    }

    void offer_operands(const Command& command, std::string_view placeholder) {
        if (is_literal(placeholder)) {
            for (const std::string_view word : split(placeholder, '|')) offer(word);
        }
        if (placeholder == "COMMAND") found_.also = Also::programs;
        if (placeholder == "ID" && command.name != "net") offer("last");
        if (placeholder == "ID" || placeholder == "NAME") offer_stored(command.name);
        offer_paths(placeholder);
    }

    void offer_stored(std::string_view taker) {
        for (const std::string& name : stored_names_for(taker)) offer(name);
    }

    void offer_paths(std::string_view placeholder) {
        const auto holds = [&](std::string_view part) {
            return placeholder.find(part) != std::string_view::npos;
        };
        if (holds("DIR")) found_.also = Also::folders;
        if (any_of(Words{"PATH", "FILE", "GLOB", "SOURCE", "SRC", "DEST"}, holds)) found_.also = Also::files;
    }

    std::string_view typed_;
    std::string_view settled_;  ///< the start of `typed_`, such as "--set="
    Suggestions found_;
};

}  // namespace

Suggestions suggest(Arguments words) {
    if (words.empty()) return {};
    Suggester suggester(words.back());
    for (const Command& command : commands()) {
        if (words.size() == 1) {
            suggester.offer(command.name, command.summary);
        } else if (command.name == words.front()) {
            suggester.offer_for(command, words.subspan(1, words.size() - 2));
        }
    }
    if (words.size() == 1 && words.back().starts_with('-')) {
        suggester.offer("--help");
        suggester.offer("--version");
    }
    return suggester.take();
}

}  // namespace agentbox
