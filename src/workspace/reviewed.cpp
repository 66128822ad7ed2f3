#include "workspace/reviewed.hpp"

#include "sys/text.hpp"
#include "workspace/git_encoding.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// Of the bytes, since the command can set a file's times.
std::string digest_of(KeptRun& snapshot, const std::string& path, const Node& node) {
    const std::optional<Content> content = snapshot.content_of(path, node);
    return fmt::format("{} {:o} {}", name_of(node.kind), node.mode,
                       content ? git_blob_id(*content, git::sha256_length) : node.target);
}

}  // namespace

void Reviewed::note_shown(KeptRun& snapshot, const std::vector<std::string>& named,
                          const std::vector<std::string>& excluded) {
    const std::vector<std::string> wanted = snapshot.relative_paths(named);
    const std::vector<std::string> unwanted = snapshot.relative_paths(excluded);
    const auto is_shown = [&](const std::string& path) {
        const auto holds_it = [&](const std::string& top) { return relative::contains(top, path); };
        return (wanted.empty() || any_of(wanted, holds_it)) && !any_of(unwanted, holds_it);
    };
    std::erase_if(digests_, [&](const auto& entry) { return is_shown(entry.first); });
    for (const auto& [path, change] : snapshot.changes()) {
        // A new folder comes with the file that was shown in it.
        if (is_shown(path) || !is_pending_ || (change.makes_folder() && !change.held))
            digests_.try_emplace(path, digest_of(snapshot, path, change.after));
    }
    is_pending_ = true;
}

std::vector<std::string> Reviewed::changed_since(KeptRun& snapshot) const {
    std::vector<std::string> paths;
    for (const auto& [path, change] : snapshot.changes()) {
        const auto shown = digests_.find(path);
        if (shown == digests_.end() ? is_pending_ : shown->second != digest_of(snapshot, path, change.after))
            paths.push_back(path);
    }
    for (const auto& [path, digest] : digests_) {
        if (is_pending_ && !snapshot.changes().contains(path)) paths.push_back(path);
    }
    return paths;
}

void Reviewed::note_applied(const Changes& applied, const Changes& left) {
    if (applied.empty()) return;
    for (const auto& [path, change] : applied) digests_.erase(path);
    is_pending_ &= any_of(left, [](const Changes::value_type& entry) { return !entry.second.held; });
}

}  // namespace agentbox
