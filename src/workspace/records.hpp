#pragma once

// The stored format: files of JSON objects, one a line. Names keep their bytes, UTF-8 or not.

#include "core/base/path.hpp"
#include "git/objects.hpp"
#include "workspace/change.hpp"

namespace agentbox {

/// Version 2 added concerns and the fields from `project` on. Version 1 reads as one without them.
constexpr int changes_format_version = 2;

/// The first line of a manifest.
struct RunSummary {
    std::string id;
    Path workspace;
    std::string command;
    FileTime kept;
    std::optional<FileTime> expires;  ///< from then on the user is reminded of it
    uint64_t change_count = 0;
    uint64_t held_count = 0;
    uint64_t content_size = 0;
    std::optional<Path> project;          ///< the top of the repository that the workspace is, or lies in
    std::optional<Path> started_in;       ///< the caller's folder
    std::optional<Path> git_folder;       ///< what ".git" stands for, if that lies outside the workspace
    std::vector<std::string> profiles;    ///< the files in use, which no commit may change unasked
    size_t id_length = git::sha1_length;  ///< of git's objects

    bool is_half_applied = false;  ///< not in the manifest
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
