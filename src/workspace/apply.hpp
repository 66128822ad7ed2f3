#pragma once

#include "workspace/content.hpp"
#include "workspace/journal.hpp"

namespace agentbox {

/// Where the bytes of changed files come from.
class ContentSource {
public:
    virtual ~ContentSource() = default;
    /// Of a change's `before` or `after`, if they are to be had. Valid until the next call.
    virtual std::optional<Content> content_of(const std::string& path, const Node& node) = 0;
};

struct Conflict {
    std::string path;
    std::string_view reason;
};

/// Makes `changes` in `destination`, or returns their conflicts and makes none.
///
/// All new files are first written under temporary names, and flushed; only then is anything removed or
/// renamed into place. So at every moment a path holds either its old or its whole new version, or, between
/// a file and a folder, nothing. A path that has its new version is passed over, which lets a second call
/// finish an interrupted one. Every write is to one name in a folder that was opened without symlinks.
std::vector<Conflict> apply_changes(const Changes& changes, ContentSource& source, const Tree& destination,
                                    Journal& journal);

/// Keeps root from leaving its own files in a user's project. For others it can at most set the group.
void set_owner(const Fd& file, Owner owner, const std::string& path);

/// A few lines that name the conflicts.
std::vector<std::string> describe_conflicts(const std::vector<Conflict>& conflicts);

}  // namespace agentbox
