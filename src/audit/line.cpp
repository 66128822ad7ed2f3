#include "audit/line.hpp"

#include <fmt/format.h>

#include <boost/json.hpp>

#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

constexpr std::string_view seq_key = R"(,"seq":)";
constexpr std::string_view prev_key = R"(,"prev":")";
constexpr std::string_view hash_key = R"(,"hash":")";
constexpr std::string_view closing = R"("})";
/// So that counting on cannot wrap, and every JSON reader holds the number exactly.
constexpr uint64_t highest_seq = uint64_t{1} << 53;

bool is_hash(std::string_view text) {
    return text.size() == hash_length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
    if (!text.ends_with(suffix)) return false;
    text.remove_suffix(suffix.size());
    return true;
}

std::optional<std::string> take_hash(std::string_view& text) {
    const std::string_view hash = text.substr(text.size() - std::min(text.size(), hash_length));
    if (!is_hash(hash)) return std::nullopt;
    text.remove_suffix(hash_length);
    return std::string(hash);
}

/// Not through gmtime, which would read the time zone's file.
std::string rfc3339(std::chrono::system_clock::time_point time) {
    using namespace std::chrono;
    const auto midnight = floor<days>(time);
    const year_month_day date(midnight);
    const hh_mm_ss clock(floor<milliseconds>(time - midnight));
    return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                       static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                       clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                       clock.subseconds().count());
}

uint64_t number_at(const boost::json::object& record, std::string_view key) {
    const boost::json::value* value = record.if_contains(key);
    return value != nullptr && value->is_int64() && value->get_int64() > 0 ? value->get_int64() : 0;
}

}  // namespace

std::optional<Head> Head::parse(std::string_view text) {
    const auto hash = take_hash(text);
    const auto seq = take_suffix(text, ":") ? parse_unsigned(text) : std::nullopt;
    if (!hash || !seq) return std::nullopt;
    return Head{*seq, *hash};
}

std::string Head::str() const {
    return fmt::format("{}:{}", seq, hash);
}

std::string seal(const Event& event, Head& head) {
    const std::string_view members = std::string_view(event.members).substr(1, event.members.size() - 2);
    const std::string covered =
        fmt::format(R"({{"version":{},"time":"{}","event":"{}",{}{}{}{}{}")", format_version,
                    rfc3339(event.time), event.name, members, seq_key, head.seq + 1, prev_key, head.hash);
    head = {head.seq + 1, sha256(covered)};
    return fmt::format("{}{}{}{}\n", covered, hash_key, head.hash, closing);
}

std::string_view bare(std::string_view line) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    take_suffix(line, "\r");
    return line;
}

std::optional<Links> links_of(std::string_view line) {
    line = bare(line);
    if (!take_suffix(line, closing)) return std::nullopt;
    const auto hash = take_hash(line);
    if (!hash || !take_suffix(line, hash_key) || !take_suffix(line, "\"")) return std::nullopt;
    const auto previous = take_hash(line);
    if (!previous || !take_suffix(line, prev_key)) return std::nullopt;
    const size_t digits_at = line.find_last_not_of("0123456789") + 1;
    const auto seq = parse_unsigned(line.substr(digits_at));
    if (!seq || *seq == 0 || *seq > highest_seq || !line.substr(0, digits_at).ends_with(seq_key))
        return std::nullopt;
    return Links{{*seq, *hash}, *previous};
}

std::optional<Entry> parse_line(std::string_view line) {
    const std::optional<Links> links = line.size() <= longest_line ? links_of(line) : std::nullopt;
    if (!links) return std::nullopt;
    line = bare(line);
    boost::json::monotonic_resource memory;
    boost::json::error_code error;
    const boost::json::value value = boost::json::parse(line, error, &memory);
    if (error || !value.is_object()) return std::nullopt;

    const boost::json::object& record = value.get_object();
    const boost::json::value* event = record.if_contains("event");
    const size_t covered = line.size() - hash_key.size() - hash_length - closing.size();
    return Entry{.links = *links,
                 .version = number_at(record, "version"),
                 .is_intact = sha256(line.substr(0, covered)) == links->own.hash,
                 .dropped_through = event != nullptr && *event == "drop" ? number_at(record, "through") : 0};
}

}  // namespace agentbox::audit
