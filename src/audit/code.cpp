#include "audit/code.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

using Words = std::span<const std::string>;

/// An interpreter's options. The short ones are letters, and the lists are separated by spaces.
struct Syntax {
    std::string_view names;
    std::string_view code;         ///< their value is code
    std::string_view with_value;   ///< their value is joined to them, or is the next word
    std::string_view with_suffix;  ///< their value, if any, is joined to them
    std::string_view no_script;    ///< the code comes from elsewhere
    std::string_view long_code;
    std::string_view long_with_value;
    bool is_shell = false;  ///< -c takes no value, but makes the first operand the code
};

constexpr Syntax syntaxes[] = {
    {.names = "sh bash dash zsh ksh mksh ash",
     .with_value = "oO",
     .no_script = "s",
     .long_with_value = "--rcfile --init-file",
     .is_shell = true},
    {.names = "python pypy", .code = "c", .with_value = "WX", .no_script = "m"},
    {.names = "node nodejs",
     .code = "ep",
     .with_value = "rC",
     .long_code = "--eval --print -pe",
     .long_with_value = "--require --import --loader --conditions --input-type --env-file"},
    {.names = "perl", .code = "eE", .with_value = "I", .with_suffix = "CDFMVdimx"},
    {.names = "ruby", .code = "e", .with_value = "CEIr", .with_suffix = "FWix"},
    {.names = "php", .code = "r", .with_value = "cdz", .no_script = "S"},
    {.names = "lua luajit", .code = "e", .with_value = "l"},
    {.names = "Rscript", .code = "e"},
};

bool lists(std::string_view list, std::string_view word) {
    return contains(split(list, ' '), word);
}

/// Without its folder and version: /usr/bin/python3.11 is python.
std::string_view family_of(std::string_view program) {
    program.remove_prefix(program.rfind('/') + 1);
    return program.substr(0, program.find_last_not_of("0123456789.") + 1);
}

class OptionReader {
public:
    OptionReader(const Syntax& syntax, Words words) : syntax_(syntax), words_(words) {}

    std::optional<Code> read() {
        while (!words_.empty() && is_option(words_.front())) {
            const std::string_view word = next();
            if (word == "--") break;
            if (word.starts_with("--") || lists(syntax_.long_code, word)) {
                read_long(word);
            } else {
                read_short(word.substr(1));
            }
        }
        if (operand_is_code_ && !words_.empty()) code_.push_back(next());
        if (!code_.empty()) return Code{Code::Kind::inline_text, fmt::to_string(fmt::join(code_, "\n"))};
        if (has_no_script_ || words_.empty() || words_.front() == "-") return std::nullopt;
        return Code{Code::Kind::script, words_.front()};
    }

private:
    bool is_option(std::string_view word) const {
        // What follows Python's -c or -m is the program's own.
        const bool have_ended = syntax_.code == "c" && (has_no_script_ || !code_.empty());
        return !have_ended && word.size() > 1 && (word[0] == '-' || (syntax_.is_shell && word[0] == '+'));
    }

    std::string_view next() {
        if (words_.empty()) return {};
        const std::string_view word = words_.front();
        words_ = words_.subspan(1);
        return word;
    }

    void read_long(std::string_view word) {
        const size_t equals = word.find('=');
        const std::string_view name = word.substr(0, equals);
        const bool is_code = lists(syntax_.long_code, name);
        if (!is_code && !lists(syntax_.long_with_value, name)) return;
        const std::string_view value = equals == std::string_view::npos ? next() : word.substr(equals + 1);
        if (is_code) code_.push_back(value);
    }

    void read_short(std::string_view letters) {
        while (!letters.empty()) {
            const char letter = letters.front();
            letters.remove_prefix(1);
            operand_is_code_ |= syntax_.is_shell && letter == 'c';
            has_no_script_ |= contains(syntax_.no_script, letter);
            if (contains(syntax_.with_suffix, letter) || (has_no_script_ && !syntax_.is_shell)) return;
            const bool is_code = contains(syntax_.code, letter);
            if (!is_code && !contains(syntax_.with_value, letter)) continue;
            const std::string_view value = letters.empty() || syntax_.is_shell ? next() : letters;
            if (is_code) code_.push_back(value);
            if (!syntax_.is_shell) return;
        }
    }

    const Syntax& syntax_;
    Words words_;
    std::vector<std::string_view> code_;
    bool operand_is_code_ = false;
    bool has_no_script_ = false;
};

}  // namespace

std::optional<Code> code_of(Words command) {
    if (!command.empty() && family_of(command.front()) == "env") {
        do {
            command = command.subspan(1);
        } while (!command.empty() && (command.front() == "-i" || contains(command.front(), '=')));
    }
    if (command.empty()) return std::nullopt;
    for (const Syntax& syntax : syntaxes) {
        if (lists(syntax.names, family_of(command.front())))
            return OptionReader(syntax, command.subspan(1)).read();
    }
    if (!contains(command.front(), '/')) return std::nullopt;
    return Code{Code::Kind::program, command.front()};
}

}  // namespace agentbox::audit
