#include "workspace/scan.hpp"

#include <sys/stat.h>

#include <unordered_set>

#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

using namespace std::string_view_literals;

/// Hashes of the pieces of text that a rule matched.
using Matches = std::unordered_set<size_t>;

constexpr std::string_view program_magic[] = {"\177ELF", "\0asm"sv, "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe",
                                              "MZ"};
constexpr std::string_view script_endings[] = {".sh",  ".bash", ".zsh", ".fish",    ".ps1",
                                               ".bat", ".cmd",  ".vbs", ".command", ".desktop"};

constexpr std::string_view secret_words[] = {"password", "passwd", "secret", "token", "api_key", "apikey"};

/// Of base64, in both alphabets, or hex with or without "\x".
bool is_encoding_character(char c) {
    return is_word_character(c) || c == '+' || c == '/' || c == '=' || c == '\\';
}

/// Whether `before` ends like `api_key = "` or `"password": "`.
bool ends_in_secret_assignment(std::string_view before) {
    constexpr size_t looked_back = 40;
    std::string tail(before.substr(before.size() - std::min(before.size(), looked_back)));
    const size_t name_end = tail.find_last_not_of(" \t\"'=:") + 1;
    if (tail.find_first_of("=:", name_end) == std::string::npos) return false;
    tail.resize(name_end);
    tail.erase(tail.begin(), std::find_if_not(tail.rbegin(), tail.rend(), is_word_character).base());
    tail = lower_case(tail);
    return any_of(secret_words, [&](std::string_view word) { return tail.find(word) != std::string::npos; });
}

Matches find_secrets(std::string_view text) {
    constexpr size_t shortest_secret = 16;
    Matches matches;
    const auto add = [&](std::string_view piece) { matches.insert(std::hash<std::string_view>()(piece)); };
    for_each_run(text, is_word_character, [&](std::string_view word) {
        if (word.size() < shortest_secret) return;
        const std::string_view before = text.substr(0, word.data() - text.data());
        if (is_token(word) || (looks_random(word) && ends_in_secret_assignment(before))) add(word);
    });
    constexpr size_t start_of_key = 100;
    for (const std::string_view armour : {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"}) {
        for (size_t at = text.find(armour); at != std::string_view::npos; at = text.find(armour, at + 1)) {
            const std::string_view label =
                text.substr(at - std::min<size_t>(at, 24), std::min<size_t>(at, 24));
            if (label.find("-----BEGIN ") != std::string_view::npos) add(text.substr(at, start_of_key));
        }
    }
    return matches;
}

Matches find_encoded(std::string_view text) {
    constexpr size_t shortest_payload = 512;
    constexpr size_t shortest_wrapped_line = 60;
    Matches matches;
    std::string_view payload;  // one run, or the runs that fill consecutive lines
    const auto close_payload = [&] {
        if (payload.size() >= shortest_payload && looks_random(payload))
            matches.insert(std::hash<std::string_view>()(payload));
    };
    for_each_run(text, is_encoding_character, [&](std::string_view run) {
        if (run.size() < shortest_wrapped_line) return;
        const std::string_view gap(payload.empty() ? run.begin() : payload.end(), run.begin());
        if (gap == "\n" || gap == "\r\n") {
            payload = std::string_view(payload.begin(), run.end());
        } else {
            close_payload();
            payload = run;
        }
    });
    close_payload();
    return matches;
}

std::optional<Concern> kind_of_program(std::string_view name, const ScannedFile& file) {
    if (!file.node.is_file()) return std::nullopt;
    const auto starts_file = [&](std::string_view magic) { return file.bytes.starts_with(magic); };
    const auto ends_name = [&](std::string_view ending) { return name.ends_with(ending); };
    if (is_binary(file.bytes) && any_of(program_magic, starts_file)) return Concern::executable;
    if (starts_file("#!") && !starts_file("#![")) return Concern::script;  // "#![" opens a Rust attribute
    if (any_of(script_endings, ends_name)) return Concern::script;
    if ((file.node.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0) return Concern::executable;
    return std::nullopt;
}

/// Such a ref swaps any object for another, in commits that have passed every check.
Matches find_replace_refs(std::string_view packed_refs) {
    Matches matches;
    for (const std::string_view line : split(packed_refs, '\n')) {
        if (line.find("refs/replace/") != std::string_view::npos)
            matches.insert(std::hash<std::string_view>()(line));
    }
    return matches;
}

bool has_new_match(Matches (*find)(std::string_view), std::string_view before, std::string_view after) {
    const Matches now = find(after);
    if (now.empty()) return false;
    const Matches earlier = find(before);
    return any_of(now, [&](size_t match) { return !earlier.contains(match); });
}

}  // namespace

bool is_binary(std::string_view start_of_file) {
    return start_of_file.substr(0, sniffed_bytes).find('\0') != std::string_view::npos;
}

std::set<Concern> scan(std::string_view name, const ScannedFile& before, const ScannedFile& after) {
    std::set<Concern> concerns;
    if (const std::optional<Concern> program = kind_of_program(name, after)) {
        const bool became_runnable = (after.node.mode & ~before.node.mode & S_IXUSR) != 0;
        // An edit to a script can be read in the diff; one to a compiled program cannot.
        if (program != kind_of_program(name, before) || became_runnable || is_binary(after.bytes))
            concerns.insert(*program);
    }
    const bool is_read_whole = after.bytes.size() == after.node.size;
    if (name == "packed-refs" &&
        (!is_read_whole || has_new_match(find_replace_refs, before.bytes, after.bytes)))
        concerns.insert(Concern::host_executed);
    if (has_new_match(find_secrets, before.bytes, after.bytes)) concerns.insert(Concern::secret);
    if (has_new_match(find_encoded, before.bytes, after.bytes)) concerns.insert(Concern::encoded);
    // Many interpreters pass over a NUL, which would otherwise hide an edit from the scan and from a diff.
    const bool turned_binary = is_binary(after.bytes) && !before.bytes.empty() && !is_binary(before.bytes);
    if (turned_binary || (!is_binary(after.bytes) && after.bytes.size() < after.node.size))
        concerns.insert(Concern::unscanned);
    return concerns;
}

}  // namespace agentbox
