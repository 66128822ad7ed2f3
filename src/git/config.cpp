#include "git/config.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "sys/text.hpp"

namespace agentbox::git {
namespace {

bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}
bool is_name_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-';
}

/// Follows the grammar in git-config(1), under "Syntax".
class Parser {
public:
    explicit Parser(std::string_view text) : text_(text), at_(text.starts_with("\xef\xbb\xbf") ? 3 : 0) {}

    /// False at a mistake.
    bool read_all(std::vector<Setting>& settings) {
        for (size_t begin = at_; at_ < text_.size();) {
            const char c = next();
            if (c == '#' || c == ';') {
                skip_line();
            } else if (c == '[') {
                if (!read_header()) return false;
            } else if (std::isalpha(static_cast<unsigned char>(c)) != 0) {
                Setting setting{.key = section_, .begin = begin};
                if (!read_setting(c, setting)) return false;
                setting.end = at_;
                settings.push_back(std::move(setting));
            } else if (!is_space(c)) {
                return false;
            } else if (c != '\n') {
                continue;
            }
            begin = at_;
        }
        return true;
    }

private:
    /// CRLF and the end of the text both read as a newline.
    char next() {
        if (text_.substr(at_).starts_with("\r\n")) ++at_;
        return at_ < text_.size() ? text_[at_++] : '\n';
    }

    void skip_line() {
        while (next() != '\n') {
        }
    }

    bool read_header() {
        std::string name;
        char c = next();
        for (; is_name_character(c) || c == '.'; c = next()) name += c;
        name = lower_case(name);
        std::optional<std::string> quoted;
        if (c != ']' && !(is_space(c) && read_subsection(c, quoted.emplace()))) return false;
        // The old form is [section.subsection], and git allows both at once.
        const size_t dot = name.find('.');
        section_ = {name.substr(0, dot), quoted};
        if (dot != std::string::npos)
            section_.subsection = name.substr(dot + 1) + (quoted ? '.' + *quoted : "");
        return !name.empty() || quoted;
    }

    bool read_subsection(char c, std::string& subsection) {
        while (is_space(c) && c != '\n') c = next();
        if (c != '"') return false;
        while ((c = next()) != '"') {
            if (c == '\\') c = next();
            if (c == '\n' || c == '\0') return false;
            subsection += c;
        }
        return next() == ']';
    }

    bool read_setting(char c, Setting& setting) {
        for (; is_name_character(c); c = next()) setting.key.name += c;
        setting.key.name = lower_case(setting.key.name);
        while (c == ' ' || c == '\t') c = next();
        return c == '\n' || (c == '=' && read_value(setting.value.emplace()));
    }

    bool read_value(std::string& value) {
        bool is_quoted = false;
        std::string spaces;  // kept only if more follows
        for (char c = next(); c != '\n'; c = next()) {
            if (!is_quoted && (c == '#' || c == ';')) {
                skip_line();
                break;
            }
            if (!is_quoted && is_space(c)) {
                if (!value.empty()) spaces += ' ';
                continue;
            }
            value += std::exchange(spaces, "");
            if (c == '"') {
                is_quoted = !is_quoted;
            } else if (c == '\0' || (c == '\\' && !read_escape(value))) {
                return false;
            } else if (c != '\\') {
                value += c;
            }
        }
        return !is_quoted;
    }

    bool read_escape(std::string& value) {
        constexpr std::string_view written = "tbn\\\"";
        constexpr std::string_view meant = "\t\b\n\\\"";
        const char c = next();
        const size_t which = written.find(c);
        if (which != std::string_view::npos) value += meant[which];
        return which != std::string_view::npos || c == '\n';
    }

    std::string_view text_;
    size_t at_;
    Key section_;
};

std::string escaped(std::string_view text) {
    return replaced(replaced(text, "\\", "\\\\"), "\"", "\\\"");
}

std::string header_of(const Key& key) {
    return key.subsection ? fmt::format("[{} \"{}\"]\n", key.section, escaped(*key.subsection))
                          : fmt::format("[{}]\n", key.section);
}

std::string line_of(const Key& key, const Value& value) {
    if (!value) return fmt::format("\t{}\n", key.name);
    const std::string text = replaced(replaced(escaped(*value), "\n", "\\n"), "\t", "\\t");
    const bool needs_quotes =
        text.starts_with(' ') || text.ends_with(' ') || text.find_first_of("#;\r") != std::string::npos;
    return fmt::format("\t{0} = {1}{2}{1}\n", key.name, needs_quotes ? "\"" : "", text);
}

bool share_section(const Key& a, const Key& b) {
    return a.section == b.section && a.subsection == b.subsection;
}

void set(std::string& text, const Key& key, const std::vector<Value>& values) {
    std::string lines;
    for (const Value& value : values) lines += line_of(key, value);
    const Config config(text);
    // From the end, so that the places of earlier settings hold.
    for (auto old = config.settings.rbegin(); old != config.settings.rend(); ++old) {
        if (share_section(old->key, key)) text.insert(old->end, std::exchange(lines, ""));
        if (old->key == key) text.erase(old->begin, old->end - old->begin);
    }
    if (!lines.empty()) text += header_of(key) + lines;
    if (!values.empty()) return;
    text = replaced(text, "\n" + header_of(key) + "[", "\n[");
    if (text.ends_with("\n" + header_of(key))) text.resize(text.size() - header_of(key).size());
}

}  // namespace

bool Key::is(std::string_view dotted) const {
    const size_t first = dotted.find('.');
    const size_t last = dotted.rfind('.');
    const std::string_view wanted_name = dotted.substr(last + 1);
    return section == dotted.substr(0, first) && subsection.has_value() == (first != last) &&
           name == wanted_name;
}

std::string Key::str() const {
    return subsection ? fmt::format("{}.{}.{}", section, *subsection, name)
                      : fmt::format("{}.{}", section, name);
}

bool Setting::is_true() const {
    return !value || !contains(std::array{"", "0", "false", "no", "off"}, lower_case(*value));
}

Config::Config(std::string_view text) {
    is_valid = Parser(text).read_all(settings);
}

const Setting* Config::find(std::string_view dotted) const {
    const auto last = std::find_if(settings.rbegin(), settings.rend(),
                                   [&](const Setting& one) { return one.key.is(dotted); });
    return last == settings.rend() ? nullptr : &*last;
}

Values Config::values() const {
    Values values;
    for (const Setting& setting : settings) values[setting.key].push_back(setting.value);
    return values;
}

std::string format(const std::vector<Setting>& settings) {
    std::string text;
    const Key* previous = nullptr;
    for (const Setting& setting : settings) {
        if (setting.key.section.empty() && !setting.key.subsection) continue;  // no header can say that
        if (previous == nullptr || !share_section(*previous, setting.key)) text += header_of(setting.key);
        text += line_of(setting.key, setting.value);
        previous = &setting.key;
    }
    return text;
}

std::string with_values(std::string text, const Values& changes) {
    if (!changes.empty() && !text.empty() && !text.ends_with('\n')) text += '\n';
    for (const auto& [key, values] : changes) set(text, key, values);
    return text;
}

Values difference(const Values& before, const Values& after) {
    Values changes;
    for (const auto& [key, values] : before) {
        if (!after.contains(key)) changes[key];
    }
    for (const auto& [key, values] : after) {
        const auto old = before.find(key);
        if (old == before.end() || old->second != values) changes[key] = values;
    }
    return changes;
}

}  // namespace agentbox::git
