#include "gate/confined/http/scrubber.hpp"

#include <fmt/format.h>

#include <cstring>

#include "policy/net_url.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

/// The characters that depend on `text` alone when it stands `offset` bytes into a group of three.
std::string base64_core(const std::string& text, size_t offset) {
    const size_t first = (offset * 8 + 5) / 6;
    const size_t end = (offset + text.size()) * 8 / 6;
    return to_base64(std::string(offset, '\0') + text).substr(first, end - first);
}

std::string with_backslash_before(std::string_view special, std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        if (contains(special, letter)) escaped += '\\';
        escaped += letter;
    }
    return escaped;
}

/// Encoders differ in which characters they escape, and in the case of their hex digits.
std::string with_hex_escapes(std::string_view special, std::string_view prefix, bool in_capitals,
                             std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        const std::string digits = fmt::format("{:02X}", static_cast<int>(letter));
        escaped += contains(special, letter)
                       ? std::string(prefix) + (in_capitals ? digits : lower_case(digits))
                       : std::string(1, letter);
    }
    return escaped;
}

size_t find_from(const std::string& text, size_t start, const std::string& wanted) {
    const void* found = memmem(text.data() + start, text.size() - start, wanted.data(), wanted.size());
    return found == nullptr ? std::string::npos : static_cast<const char*>(found) - text.data();
}

/// How many bytes at the end of `text` must wait, because they may be the beginning of `hidden`.
///
/// If only true beginnings waited, a command that can make the server echo its guesses could learn the
/// secret one byte at a time. If all waited, a stream without newlines would stall. So two characters are
/// compared, and what follows them makes no difference.
size_t doubtful_tail(std::string_view text, std::string_view hidden) {
    constexpr size_t shortest_compared = 8;  // of a shorter secret, two characters are too much to tell
    constexpr std::string_view separators = " {}";
    const bool has_separator = hidden.find_first_of(separators) != std::string_view::npos;
    const std::string_view start = hidden.substr(0, hidden.size() < shortest_compared ? 0 : 2);
    size_t doubtful = 0;
    for (size_t size = 1; size < hidden.size() && size <= text.size(); ++size) {
        const std::string_view tail = text.substr(text.size() - size);
        if (tail[0] < ' ' || tail[0] > '~' || (!has_separator && contains(separators, tail[0]))) break;
        if (tail.starts_with(start.substr(0, size))) doubtful = size;
    }
    return doubtful;
}

}  // namespace

Substitutions forms_of(const std::string& secret, const std::string& placeholder) {
    Substitutions forms;
    const auto add = [&](const Substitution& form) {
        if (!contains(forms, form)) forms.push_back(form);
    };
    add({secret, placeholder});
    add({lower_case(secret), placeholder});
    add({percent_encoded(secret), placeholder});
    add({with_backslash_before("\"\\", secret), placeholder});
    add({with_backslash_before("\"\\/", secret), placeholder});
    for (const bool in_capitals : {false, true}) {
        for (const char* special : {"+=/", "+="})
            add({with_hex_escapes(special, "%", in_capitals, secret), placeholder});
        for (const char* special : {"<>&", "<>&='", "<>&+'"})
            add({with_hex_escapes(special, "\\u00", in_capitals, secret), placeholder});
    }
    // For every other way of escaping: the long stretches that no encoder touches.
    constexpr size_t shortest_stretch = 12;
    std::string stretches = secret;
    std::replace_if(
        stretches.begin(), stretches.end(),
        [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_' && c != '.'; }, ' ');
    for (const std::string_view stretch : split(stretches, ' ')) {
        if (stretch.size() >= shortest_stretch) add({std::string(stretch), placeholder});
    }
    constexpr size_t shortest_distinct = 8;  // a shorter one would turn up in base64 by chance
    for (size_t offset = 0; offset < 3 && secret.size() >= shortest_distinct; ++offset)
        add({base64_core(secret, offset), base64_core(placeholder, offset)});
    return forms;
}

std::string Scrubber::feed(std::string_view bytes) {
    pending_ += bytes;
    // A doubtful tail may begin inside a secret that is then replaced, so what is left is judged anew.
    // Otherwise the wait would tell which pairs of characters the secret holds, and where, and the command
    // can ask about any pair by making up a Basic form that starts with it.
    std::string released;
    for (;;) {
        size_t held = 0;
        for (const Substitution& each : substitutions_)
            held = std::max(held, doubtful_tail(pending_, each.hidden));
        if (held == pending_.size()) return released;
        released += release(pending_.size() - held);
    }
}

std::string Scrubber::finish(std::string_view last_bytes) {
    pending_ += last_bytes;
    return release(pending_.size());
}

std::string Scrubber::release(size_t settled) {
    std::vector<size_t> next;
    next.reserve(substitutions_.size());
    for (const Substitution& each : substitutions_) next.push_back(find_from(pending_, 0, each.hidden));

    std::string released;
    size_t done = 0;
    while (done < settled) {
        // The first match wins, and of two that start together, the longer.
        const Substitution* best = nullptr;
        size_t start = settled;
        for (size_t i = 0; i < next.size(); ++i) {
            const Substitution& each = substitutions_[i];
            if (next[i] < done) next[i] = find_from(pending_, done, each.hidden);
            if (next[i] < start ||
                (next[i] == start && best != nullptr && each.hidden.size() > best->hidden.size())) {
                best = &each;
                start = next[i];
            }
        }
        released.append(pending_, done, start - done);
        done = start;
        if (best == nullptr) break;
        const size_t size_before = released.size();
        released += best->shown;
        if (length_ == Length::kept) released.resize(size_before + best->hidden.size(), 'x');
        done += best->hidden.size();
    }
    pending_ = pending_.substr(done);
    return released;
}

}  // namespace agentbox::gate
