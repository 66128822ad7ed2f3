#include "audit/chain.hpp"

#include <fmt/format.h>

namespace agentbox::audit {
namespace {

constexpr size_t most_problems = 100;

std::string missing_range(uint64_t first, uint64_t last) {
    return first == last ? fmt::format("record {} is missing", first)
                         : fmt::format("records {} to {} are missing", first, last);
}

}  // namespace

void ChainCheck::complain(std::string_view kind, const Place& place, std::string detail) {
    if (report_.problems.size() == most_problems) {
        ++report_.omitted_problems;
    } else {
        report_.problems.push_back({kind, place, std::move(detail)});
    }
}

void ChainCheck::add(std::string_view line, const Place& place, bool may_be_torn) {
    if (bare(line).empty()) return;
    const std::optional<Entry> entry = parse_line(line);
    if (!entry && may_be_torn) report_.is_torn = true;
    if (!entry && !may_be_torn) complain("malformed", place, "the line is not a record");
    if (!entry) return;

    const Links& links = entry->links;
    if (!entry->is_intact) {
        complain("edited", place, fmt::format("record {} does not match its hash", links.own.seq));
    } else if (entry->version != format_version) {
        complain("version", place,
                 fmt::format("record {} has format version {}; check it with a newer agentbox", links.own.seq,
                             entry->version));
    } else {
        dropped_through_ = std::max(dropped_through_, entry->dropped_through);
    }
    check_order(links, place);
    check_kept_head(links.own, place);
    ++report_.records;
    report_.head = links.own;
    last_place_ = place;
}

void ChainCheck::check_order(const Links& links, const Place& place) {
    const uint64_t seq = links.own.seq;
    const Head& before = report_.head;
    if (report_.records == 0) {
        report_.first_seq = seq;
        first_place_ = place;
        check_kept_head({seq - 1, links.previous}, place);
        if (seq > 1) return;  // only a later record can say whether the older ones were dropped by rule
    }
    if (seq <= before.seq) {
        complain("reordered", place, fmt::format("record {} comes after record {}", seq, before.seq));
    } else if (seq > before.seq + 1) {
        complain("missing", place, missing_range(before.seq + 1, seq - 1) + " before this line");
    } else if (links.previous != before.hash) {
        complain("edited", place,
                 fmt::format("record {} was written after another record than the one before it", seq));
    }
}

void ChainCheck::check_kept_head(const Head& head, const Place& place) {
    if (!kept_head_ || kept_head_->seq != head.seq) return;
    has_met_kept_head_ = true;
    if (kept_head_->hash != head.hash) {
        complain("head", place,
                 fmt::format("record {} is not the one that was kept, so the log was rewritten", head.seq));
    }
}

ChainReport ChainCheck::finish() {
    if (report_.first_seq > dropped_through_ + 1) {
        complain("missing", first_place_,
                 missing_range(dropped_through_ + 1, report_.first_seq - 1) + ", and not through rotation");
    }
    if (kept_head_ && !has_met_kept_head_ && *kept_head_ != Head()) {
        const uint64_t seq = kept_head_->seq;
        complain("head", last_place_,
                 seq < report_.first_seq
                     ? fmt::format("the kept head is older than record {}, the oldest left; give a later one",
                                   report_.first_seq)
                     : fmt::format("record {} was kept as the head and is gone; the log ends at record {}",
                                   seq, report_.head.seq));
    }
    return std::move(report_);
}

}  // namespace agentbox::audit
