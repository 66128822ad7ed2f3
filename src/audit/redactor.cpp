#include "audit/redactor.hpp"

#include <fmt/format.h>

#include <cstring>

#include "audit/argument_secrets.hpp"
#include "policy/net_url.hpp"
#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

constexpr size_t shortest_secret = 4;
/// For a variable that nothing marks as a secret, such as MODE=test.
constexpr size_t shortest_setting = 8;
/// Or a long name would blow up a text that is full of its short value.
constexpr size_t longest_name = 64;

struct Span {
    size_t begin;
    size_t end;
    std::string_view name;
};

/// The ways in which agentbox itself may spell a value: in JSON, in a hint for a shell, and in a URL's path.
std::array<std::string, 5> spellings_of(std::string_view value) {
    const std::string encoded = percent_encoded(value);
    return {std::string(value), valid_utf8(value), replaced(value, "'", R"('\'')"), encoded,
            replaced(encoded, "%2F", "/")};
}

void find_logins(std::string_view text, std::vector<Span>& spans) {
    constexpr std::string_view mark = "://";
    for (size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark, at + 1)) {
        const size_t begin = at + mark.size();
        const size_t sign = text.substr(begin, text.find_first_of("/ \t\n\"'", begin) - begin).rfind('@');
        if (sign != std::string_view::npos) spans.push_back({begin, begin + sign, "login"});
    }
}

}  // namespace

void Redactor::learn(const std::string& name, std::string_view value) {
    value = trim(value);
    if (value.size() < shortest_secret) return;
    // Case is ignored, because a host name is folded before it gets here.
    for (const std::string& spelling : spellings_of(value))
        names_.emplace(lower_case(spelling), name.substr(0, longest_name));
}

void Redactor::learn_assignments(const std::vector<std::string>& words) {
    constexpr size_t most_learnt = 64;
    const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    size_t learnt = 0;
    for (const std::string_view word : words) {
        const std::string_view name(word.begin(), std::find_if_not(word.begin(), word.end(), is_in_name));
        const std::string_view rest = word.substr(name.size());
        if (!rest.starts_with('=') || !sounds_secret(name)) continue;
        // With a space, it is more likely a shell's line that starts by setting a variable.
        const std::string_view value = rest.substr(1, rest.find_first_of(" \t\n") - 1);
        if (value.size() >= shortest_setting && ++learnt <= most_learnt) learn(std::string(name), value);
    }
}

void Redactor::remember(const Redactor& other) {
    constexpr size_t most_values = 1024;
    for (const auto& entry : other.names_) {
        if (names_.size() < most_values) names_.insert(entry);
    }
}

void Redactor::learn_variables(const std::map<std::string, std::string>& callers, const Policy& policy) {
    const auto is_source = [&](const std::string& name) {
        return any_of(policy.network.credentials, [&](const Credential& each) {
            return each.source.kind == SecretSource::Kind::variable && each.source.text == name;
        });
    };
    for (const auto& [name, value] : callers) {
        const bool is_passed = value.size() >= shortest_setting && contains(policy.environment.pass, name);
        if (is_passed || is_source(name) || sounds_secret(name)) learn(name, value);
    }
    for (const auto& [name, value] : policy.environment.set) {
        if (value.size() >= shortest_setting || sounds_secret(name)) learn(name, value);
    }
}

std::vector<std::string> Redactor::redact_arguments(const std::vector<std::string>& words) const {
    std::string joined;
    for (const std::string& word : words) joined.append(word).push_back('\0');
    const std::vector<FoundSecret> found = find_argument_secrets(joined);
    std::vector<std::string> redacted;
    std::string_view rest = joined;
    for (const std::string& word : words) {
        redacted.push_back(redact(rest.substr(0, word.size()), found));
        rest.remove_prefix(word.size() + 1);
    }
    return redacted;
}

std::string Redactor::redact(std::string_view text, const std::vector<FoundSecret>& found) const {
    // All are found before any is replaced, so that two that overlap leave no piece behind.
    std::vector<Span> spans;
    const std::string lower = lower_case(text);
    for (const auto& [value, name] : names_) {
        for (size_t from = 0; from < lower.size();) {
            const void* hit = memmem(&lower[from], lower.size() - from, value.data(), value.size());
            if (hit == nullptr) break;
            const size_t begin = static_cast<const char*>(hit) - lower.data();
            from = begin + value.size();
            spans.push_back({begin, from, name});
        }
        // The text may have been cut in the middle of it, and then quoted.
        if (value.size() <= shortest_setting) continue;
        const std::string_view cut(lower.data(), lower.size() - (lower.ends_with('\'') ? 1 : 0));
        const size_t cut_at = cut.rfind(value.substr(0, shortest_setting));
        if (cut_at != std::string::npos && value.starts_with(cut.substr(cut_at)))
            spans.push_back({cut_at, cut.size(), name});
    }
    find_logins(text, spans);
    for (const auto& [value, name] : found) {
        const auto begin = static_cast<size_t>(value.data() - text.data());
        if (begin < text.size()) spans.push_back({begin, begin + value.size(), name.substr(0, longest_name)});
    }
    std::stable_sort(spans.begin(), spans.end(), [](auto& a, auto& b) { return a.begin < b.begin; });

    std::string redacted;
    size_t done = 0;
    for (const Span& span : spans) {
        if (span.begin >= done)
            redacted += fmt::format("{}[secret:{}]", text.substr(done, span.begin - done), span.name);
        done = std::max(done, span.end);
    }
    return redacted.append(text.substr(done));
}

}  // namespace agentbox::audit
