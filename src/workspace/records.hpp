#pragma once

// The stored format: files of JSON objects, one a line. Names keep their bytes, UTF-8 or not.

#include "sys/path.hpp"
#include "workspace/change.hpp"

namespace agentbox {

constexpr int changes_format_version = 1;

/// The first line of a manifest.
struct RunSummary {
    std::string id;
    Path workspace;
    std::string command;
    FileTime kept;
    std::optional<FileTime> expires;
    uint64_t change_count = 0;
    uint64_t held_count = 0;
    uint64_t content_size = 0;
};

/// A line of a journal: something temporary that an apply is about to do to the destination.
struct JournalRecord {
    std::string path;
    std::optional<mode_t> mode;  ///< that this folder must end with; empty for a staged name to remove
};

std::string encode_manifest(const RunSummary& summary, const Changes& changes);
/// A manifest that goes without a content file.
std::string encode_listing(RunSummary summary, Changes changes);
std::string encode_record(const JournalRecord& record);

// These throw for what is damaged or of another version.
RunSummary decode_summary(std::string_view manifest);
Changes decode_changes(std::string_view manifest);
JournalRecord decode_record(std::string_view line);

}  // namespace agentbox
