#pragma once

#include "privsep/parser.hpp"
#include "workspace/line_diff.hpp"
#include "workspace/scan.hpp"

namespace agentbox {

/// Runs the diff's search, the output scan and the search of archives in one confined process, which starts
/// at the first call.
/// The answers are only line numbers and kinds of concern, so the process cannot put a byte into any output.
class TextParser {
public:
    /// It borrows this, and throws if the process fails.
    FindEdits edit_finder();
    /// `scan_failed` if the process fails.
    std::set<Concern> scan(std::string_view name, const ScannedFile& before, const ScannedFile& after);
    /// Whether compressed `bytes` hold a mask's placeholder. Throws if that cannot be told.
    bool finds_placeholder(std::string bytes);

private:
    std::string ask(std::string request);

    std::optional<privsep::Process> process_;
    int failures_ = 0;
};

}  // namespace agentbox
