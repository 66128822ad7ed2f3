#include "workspace/line_diff.hpp"

#include <dtl/dtl.hpp>
#include <set>
#include <span>
#include <unordered_map>

#include "core/base/error.hpp"
#include "sys/lines.hpp"

namespace agentbox {
namespace {

using Lines = std::vector<std::string_view>;
/// The positions of a line that both texts keep.
using Match = std::pair<size_t, size_t>;

/// dtl takes quadratic time at worst and cannot be interrupted. Once the budget is spent, this calls all
/// lines equal, which ends the search at once; the false matches are weeded out afterwards.
struct BudgetedEquality {
    int64_t* budget = nullptr;
    bool impl(size_t left, size_t right) const { return --*budget < 0 || left == right; }
};

/// The lines of one text that the other has too, as numbers. No other line can match.
struct Candidates {
    std::vector<size_t> numbers;
    std::vector<size_t> positions;
};

std::pair<Candidates, Candidates> find_candidates(std::span<const std::string_view> before,
                                                  std::span<const std::string_view> after) {
    std::unordered_map<std::string_view, size_t> numbers;
    for (const std::string_view line : before) numbers.emplace(line, numbers.size());
    std::vector<bool> is_shared(numbers.size());
    Candidates old_lines;
    Candidates new_lines;
    for (size_t i = 0; i < after.size(); ++i) {
        const auto found = numbers.find(after[i]);
        if (found == numbers.end()) continue;
        is_shared[found->second] = true;
        new_lines.numbers.push_back(found->second);
        new_lines.positions.push_back(i);
    }
    for (size_t i = 0; i < before.size(); ++i) {
        const size_t number = numbers.at(before[i]);
        if (!is_shared[number]) continue;
        old_lines.numbers.push_back(number);
        old_lines.positions.push_back(i);
    }
    return {std::move(old_lines), std::move(new_lines)};
}

std::vector<Match> search_matches(std::span<const std::string_view> before,
                                  std::span<const std::string_view> after) {
    constexpr size_t most_searched_lines = 1'000'000;  // dtl needs about 150 bytes for each
    if (before.empty() || after.empty() || before.size() + after.size() > most_searched_lines) return {};
    const auto [old_lines, new_lines] = find_candidates(before, after);
    if (old_lines.numbers.empty()) return {};

    int64_t budget = 20'000'000;
    dtl::Diff<size_t, std::vector<size_t>, BudgetedEquality> diff(old_lines.numbers, new_lines.numbers,
                                                                  BudgetedEquality{&budget});
    diff.compose();
    std::vector<Match> matches;
    size_t old_at = 0;
    size_t new_at = 0;
    for (const auto& [number, edit] : diff.getSes().getSequence()) {
        if (old_at == old_lines.numbers.size() || new_at == new_lines.numbers.size()) break;
        if (edit.type == dtl::SES_COMMON && old_lines.numbers[old_at] == new_lines.numbers[new_at])
            matches.emplace_back(old_lines.positions[old_at], new_lines.positions[new_at]);
        if (edit.type != dtl::SES_ADD) ++old_at;
        if (edit.type != dtl::SES_DELETE) ++new_at;
    }
    return matches;
}

/// So that a search that was taken over can hide no line from the reader.
std::vector<Edit> checked(std::vector<Edit> edits, const Lines& before, const Lines& after) {
    edits.push_back({before.size(), before.size(), after.size(), after.size()});
    Edit last{};
    for (const Edit& edit : edits) {
        const bool is_in_order = last.old_end <= edit.old_begin && edit.old_begin <= edit.old_end &&
                                 edit.old_end <= before.size() && last.new_end <= edit.new_begin &&
                                 edit.new_begin <= edit.new_end && edit.new_end <= after.size();
        if (!is_in_order || !std::ranges::equal(std::span(before).first(edit.old_begin).subspan(last.old_end),
                                                std::span(after).first(edit.new_begin).subspan(last.new_end)))
            fail("the confined parser gave a wrong diff; do not trust these changes");
        last = edit;
    }
    edits.pop_back();
    return edits;
}

/// An edit with its new text.
struct Replacement {
    size_t begin;
    size_t end;
    std::string text;

    auto operator<=>(const Replacement&) const =
        default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 errs
    bool is_insertion() const { return begin == end; }
};

}  // namespace

std::vector<Edit> find_edits(std::string_view before_text, std::string_view after_text) {
    const Lines before = lines_of(before_text);
    const Lines after = lines_of(after_text);
    const size_t head =
        std::mismatch(before.begin(), before.end(), after.begin(), after.end()).first - before.begin();
    std::span<const std::string_view> old_middle = std::span(before).subspan(head);
    std::span<const std::string_view> new_middle = std::span(after).subspan(head);
    const size_t tail =
        std::mismatch(old_middle.rbegin(), old_middle.rend(), new_middle.rbegin(), new_middle.rend()).first -
        old_middle.rbegin();
    old_middle = old_middle.first(old_middle.size() - tail);
    new_middle = new_middle.first(new_middle.size() - tail);

    std::vector<Match> matches = search_matches(old_middle, new_middle);
    matches.emplace_back(old_middle.size(), new_middle.size());
    std::vector<Edit> edits;
    Match next{0, 0};
    for (const Match& match : matches) {
        if (match != next)
            edits.push_back({head + next.first, head + match.first, head + next.second, head + match.second});
        next = {match.first + 1, match.second + 1};
    }
    return edits;
}

std::optional<std::string> merge_lines(std::string_view base, std::string_view ours, std::string_view theirs,
                                       const FindEdits& find) {
    const Lines old_lines = lines_of(base);
    std::set<Replacement> replacements;  // an edit that both sides made counts once
    for (const std::string_view version : {ours, theirs}) {
        const Lines side = lines_of(version);
        for (const Edit& edit : checked(find(base, version), old_lines, side)) {
            std::string text;
            for (size_t i = edit.new_begin; i < edit.new_end; ++i) text += side[i];
            replacements.insert({edit.old_begin, edit.old_end, std::move(text)});
        }
    }
    std::string merged;
    size_t done = 0;
    const Replacement* last = nullptr;
    for (const Replacement& next : replacements) {
        if (next.begin < done) return std::nullopt;
        if (last != nullptr && next.begin == done && (last->is_insertion() || next.is_insertion()))
            return std::nullopt;
        for (; done < next.begin; ++done) merged += old_lines[done];
        merged += next.text;
        done = next.end;
        last = &next;
    }
    for (; done < old_lines.size(); ++done) merged += old_lines[done];
    return merged;
}

// dtl can group hunks too, but numbers them wrongly where one side is empty.
std::vector<Hunk> diff_lines(std::string_view before, std::string_view after, const FindEdits& find) {
    constexpr size_t context = 3;
    const Lines old_lines = lines_of(before);
    const Lines new_lines = lines_of(after);
    const std::vector<Edit> edits = checked(find(before, after), old_lines, new_lines);
    std::vector<Hunk> hunks;
    const auto add = [&](char mark, const Lines& lines, size_t begin, size_t end) {
        Hunk& hunk = hunks.back();
        for (size_t i = begin; i < end; ++i) hunk.lines.push_back({mark, lines[i]});
        if (mark != '+') hunk.old_count += end - begin;
        if (mark != '-') hunk.new_count += end - begin;
    };
    bool is_open = false;
    for (size_t i = 0; i < edits.size(); ++i) {
        const Edit& edit = edits[i];
        if (!is_open) {
            const size_t lead = std::min(context, edit.old_begin);
            hunks.push_back({.old_start = edit.old_begin - lead, .new_start = edit.new_begin - lead});
            add(' ', old_lines, edit.old_begin - lead, edit.old_begin);
        }
        add('-', old_lines, edit.old_begin, edit.old_end);
        add('+', new_lines, edit.new_begin, edit.new_end);
        const bool is_last = i + 1 == edits.size();
        const size_t gap = (is_last ? old_lines.size() : edits[i + 1].old_begin) - edit.old_end;
        is_open = !is_last && gap <= 2 * context;
        add(' ', old_lines, edit.old_end, edit.old_end + (is_open ? gap : std::min(gap, context)));
    }
    return hunks;
}

}  // namespace agentbox
