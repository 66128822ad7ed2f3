// Kept changes: the stored records, and the diff and scan that read what the sandbox wrote.

#include "sys/text.hpp"
#include "target.hpp"
#include "workspace/git_encoding.hpp"
#include "workspace/ignore_rules.hpp"
#include "workspace/line_diff.hpp"
#include "workspace/placeholder_search.hpp"
#include "workspace/records.hpp"
#include "workspace/scan.hpp"

namespace agentbox::fuzz {
namespace {

void require_inside(const std::string& path) {
    const Path top("/top");
    require(
        (top / path).below(top) == path && top.contains(top / path) && path.find('\0') == std::string::npos,
        "a decoded path never escapes");
}

void check_changes(std::string_view text) {
    if (const auto record = accepted([&] { return decode_record(text); })) {
        require_inside(record->path);
        const JournalRecord again = decode_record(encode_record(*record));
        require(again.path == record->path && again.mode == record->mode,
                "a journal's record survives the trip");
    }
    const auto changes = accepted([&] { return decode_changes(text); });
    if (!changes) return;
    for (const auto& [path, change] : *changes) {
        require_inside(path);
        require(!change.after.is_file() || change.after.stored_at || change.is_left_out(),
                "a file that can be applied has content");
    }
    const std::string normal = encode_manifest(decode_summary(text), *changes);
    require(encode_manifest(decode_summary(normal), decode_changes(normal)) == normal,
            "a manifest survives the trip");
}

std::string patched(std::string_view before, const std::vector<Hunk>& hunks) {
    size_t lines_taken = 0;
    const auto next_line = [&] {
        ++lines_taken;
        const size_t length = std::min(before.find('\n'), before.size() - 1) + 1;
        return std::exchange(before, before.substr(length)).substr(0, length);
    };
    std::string result;
    for (const Hunk& hunk : hunks) {
        while (lines_taken < hunk.old_start) result += next_line();
        for (const DiffLine& line : hunk.lines) {
            if (line.mark != '+') require(next_line() == line.text, "a hunk quotes the old text");
            if (line.mark != '-') result += line.text;
        }
        require(lines_taken == hunk.old_start + hunk.old_count, "a hunk counts its lines");
    }
    return result.append(before);
}

/// A file's name on the first line, then its old and new text with a '|' between them.
void check_diff(std::string_view input) {
    const std::string_view name = take_line(input);
    const std::string_view before = input.substr(0, input.find('|'));
    const std::string_view after = input.substr(std::min(before.size() + 1, input.size()));
    require(patched(before, diff_lines(before, after, find_edits)) == after,
            "the diff leads from the old text to the new");
    require(merge_lines(before, after, before, find_edits) == after &&
                merge_lines(before, after, after, find_edits) == after,
            "a merge with nothing new on one side gives the other");
    require(merge_lines(before, after, name, find_edits) == merge_lines(before, name, after, find_edits),
            "a merge favours neither side");
    require(!IgnoreRules(std::string(after) + "\n!*").ignores(name, false).value_or(false),
            "the last ignore rule decides");
    require(!any_of(git_quoted(name), [](unsigned char byte) { return byte < ' '; }),
            "a name cannot start a line of the patch");

    const Node old_file{.kind = NodeKind::file, .size = before.size()};
    const Node new_file{.kind = NodeKind::file, .size = after.size()};
    for (const Concern concern : scan(name, {old_file, before}, {new_file, after}))
        require(is_from_scan(concern) || concern == Concern::masked || concern == Concern::host_executed,
                "the scan raises only concerns about content");
}

void check_packed(std::string_view bytes) {
    constexpr uint64_t budget = uint64_t{1} << 20;
    const auto is_found = accepted([&] { return PlaceholderSearch(budget).finds_in(bytes); });
    require(has_packed_data(bytes) || is_found == holds(bytes, "hidden-by-agentbox"),
            "only packed data can hide a placeholder");
}

std::vector<std::string> sample_packed() {
    using namespace std::string_literals;
    const std::string deflated = "\x01\x12\0\xed\xffhidden-by-agentbo?"s;
    return {"PK\3\4\0\0\0\0\x08"s + std::string(21, '\0') + deflated,
            "\x1f\x8b\x08\0\0\0\0\0\0\3"s + deflated, "\x28\xb5\x2f\xfd\x20\x01\x09\0\0x"s, "BZh91AY&SY"};
}

const Target packed("packed", check_packed, sample_packed);
const Target changes("changes", check_changes);
const Target diff("diff", check_diff);

}  // namespace
}  // namespace agentbox::fuzz
