#include "audit/redactor.hpp"

#include <fmt/format.h>

#include <cstring>

#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

constexpr size_t shortest_secret = 4;
/// For a variable that nothing marks as a secret, such as MODE=test.
constexpr size_t shortest_setting = 8;

struct Span {
    size_t begin;
    size_t end;
    std::string_view name;
};

bool sounds_secret(const std::string& name) {
    constexpr std::array<std::string_view, 8> endings{"token", "secret",     "password", "passwd",
                                                      "pass",  "passphrase", "key",      "credentials"};
    constexpr std::array<std::string_view, 5> places{"file", "path", "dir", "sock", "id"};
    const std::string lower = lower_case(name);
    const std::vector<std::string_view> words = split(lower, '_');
    const auto is_telling = [&](std::string_view word) {
        return any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
    };
    return any_of(words, is_telling) && !contains(places, words.back());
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
    names_.emplace(lower_case(value), name);
    names_.emplace(lower_case(valid_utf8(value)), name);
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

std::string Redactor::redact(std::string_view text) const {
    // All are found before any is replaced, so that two that overlap leave no piece behind.
    std::vector<Span> spans;
    const std::string lower = lower_case(text);
    for (const auto& [value, name] : names_) {
        for (size_t from = 0; from < lower.size();) {
            const void* found = memmem(&lower[from], lower.size() - from, value.data(), value.size());
            if (found == nullptr) break;
            const size_t begin = static_cast<const char*>(found) - lower.data();
            from = begin + value.size();
            spans.push_back({begin, from, name});
        }
        // The text may have been cut in the middle of it.
        if (value.size() <= shortest_setting) continue;
        const size_t cut_at = lower.rfind(value.substr(0, shortest_setting));
        if (cut_at != std::string::npos && value.starts_with(std::string_view(lower).substr(cut_at)))
            spans.push_back({cut_at, lower.size(), name});
    }
    find_logins(text, spans);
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
