#pragma once

#include <vector>

#include "audit/line.hpp"

namespace agentbox::audit {

struct Place {
    std::string file;
    uint64_t line = 0;  ///< 0: the file as a whole
};

struct Problem {
    std::string_view kind;  ///< malformed, version, edited, missing, reordered or head
    Place place;
    std::string detail;
};

struct ChainReport {
    uint64_t records = 0;
    uint64_t first_seq = 0;
    Head head;
    bool is_torn = false;  ///< the log ends in part of a line, as after a crash
    std::vector<Problem> problems;
    uint64_t omitted_problems = 0;
};

/// Checks the lines of a log, oldest first. It reads no file, and its memory does not grow with the log.
class ChainCheck {
public:
    /// `kept_head` is a head that the log had earlier.
    explicit ChainCheck(std::optional<Head> kept_head = {}) : kept_head_(std::move(kept_head)) {}

    /// `line` lacks its newline. `may_be_torn` is for the very last one, if it had none.
    void add(std::string_view line, const Place& place, bool may_be_torn = false);
    void complain(std::string_view kind, const Place& place, std::string detail);
    ChainReport finish();

private:
    void check_order(const Links& links, const Place& place);
    void check_kept_head(const Head& head, const Place& place);

    ChainReport report_;
    std::optional<Head> kept_head_;
    bool has_met_kept_head_ = false;
    Place first_place_;
    Place last_place_;
    uint64_t dropped_through_ = 0;
};

}  // namespace agentbox::audit
