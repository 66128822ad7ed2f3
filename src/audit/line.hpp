#pragma once

// One line of the log, as pure functions over bytes:
//
//   {"version":1,"time":...,"event":...,MEMBERS,"seq":N,"prev":"HASH","hash":"HASH"}
//
// `hash` covers all that comes before ,"hash": as it is written, so no canonical form of JSON is needed.
// The links come last, so that a writer finds them in the file's last bytes however long the record is.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sys/sha256.hpp"

namespace agentbox::audit {

constexpr size_t hash_length = 64;

constexpr int format_version = 1;
constexpr size_t longest_line = size_t{2} << 20;
/// The links of a line lie within this many of its last bytes.
constexpr size_t longest_links = 256;

/// A record's place in the chain. The default is the place before the first.
struct Head {
    uint64_t seq = 0;
    std::string hash = std::string(hash_length, '0');

    /// SEQ:HASH
    static std::optional<Head> parse(std::string_view text);
    std::string str() const;
    bool operator==(const Head&) const = default;
};

/// A record that is not yet in the chain.
struct Event {
    std::string_view name;
    std::string members;  ///< a JSON object with at least one member, on one line
    std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

/// The line that follows `head`, with its newline. Moves `head` on to it.
std::string seal(const Event& event, Head& head);

struct Links {
    Head own;
    std::string previous;
};
/// Needs only the end of a line, without its newline, and checks only its form.
std::optional<Links> links_of(std::string_view line);

/// What the chain needs to know of a record.
struct Entry {
    Links links;
    uint64_t version = 0;
    bool is_intact = false;        ///< it matches its own hash
    uint64_t dropped_through = 0;  ///< of a "drop" record
};
/// Nothing for what is no record.
std::optional<Entry> parse_line(std::string_view line);

/// Without the byte order mark and carriage return that an editor may have added.
std::string_view bare(std::string_view line);

}  // namespace agentbox::audit
