#include "quarantine/shadow.hpp"

#include "plan/host_executed.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_files = 1000;
constexpr size_t most_bytes = size_t{32} << 20;

Version at(const std::map<std::string, Version>& versions, const std::string& name) {
    const auto found = versions.find(name);
    return found == versions.end() ? Version() : found->second;
}

}  // namespace

Shadow::Shadow(Path folder, std::string copy, std::vector<Path> masked)
    : folder_(std::move(folder)),
      copy_(std::move(copy)),
      masked_(std::move(masked)),
      on_host_(read_all_in(host_tree(), in_host_tree(folder_))),
      in_copy_(on_host_),
      users_versions_(on_host_) {}

Shadow::Versions Shadow::read_all_in(const Tree& tree, const std::string& top) const {
    Versions versions;
    size_t bytes = 0;
    const auto name_of = [&](const std::string& path) {
        return path.substr(std::min(path.size(), top.size() + 1));
    };
    const auto is_shown = [&](const std::string& path) {
        return !contains(masked_, folder_ / name_of(path));
    };
    for_each_file(tree, top, is_shown, [&](const std::string& path) {
        if (!is_shown(path) || path == top) return;
        const bool has_room = versions.size() < most_files && bytes < most_bytes;
        Version version = has_room ? read_version(tree, path) : Version{tree.inspect(path)};
        version.entry.mode &= ACCESSPERMS;  // as a copy has it
        bytes += version.bytes.value_or("").size();
        if (!version.entry.is_special()) versions.emplace(name_of(path), std::move(version));
    });
    return versions;
}

/// A stash takes the user's uncommitted version away, and brings it back.
bool Shadow::is_gits_work(const std::string& name, const Version& ours, const Version& theirs,
                          History& history) const {
    if (ours.bytes && ours == at(users_versions_, name)) return true;
    return !theirs.entry.is_symlink() && history.holds(folder_ / name, ours.exists() ? ours : theirs);
}

void Shadow::take_to_host(const std::string& name, const Version& version) {
    put_version(host_tree(), in_host_tree(folder_ / name), version);
    if (version.exists()) return;
    has_lost_files_ = true;
    for (Path up = (folder_ / name).parent();
         up != folder_ && remove_empty_folder(host_tree(), in_host_tree(up));)
        up = up.parent();
}

void Shadow::exchange(const Tree& scratch, FileTime settled, History& history, HeldWrites& held) {
    const Versions copy = read_all_in(scratch, copy_);
    const Versions host = read_all_in(host_tree(), in_host_tree(folder_));
    std::set<std::string> names;
    for (const Versions* versions : std::array<const Versions*, 4>{&copy, &host, &in_copy_, &on_host_}) {
        for (const auto& [name, version] : *versions) names.insert(name);
    }
    // From the end, so that a folder is empty before a file takes its place.
    for (auto each = names.rbegin(); each != names.rend(); ++each) {
        const std::string& name = *each;
        const Path path = folder_ / name;
        const Version ours = at(copy, name);
        const Version theirs = at(host, name);
        const bool command_wrote = ours != at(in_copy_, name);
        const bool host_wrote = theirs != at(on_host_, name);
        if (command_wrote &&
            (ours.exists() ? ours.entry.status_changed : scratch.inspect(copy_).status_changed) > settled)
            continue;
        in_copy_[name] = ours;
        on_host_[name] = theirs;
        if (host_wrote) users_versions_[name] = theirs;
        if (ours == theirs) continue;
        if (!command_wrote) {
            if (!host_wrote || (theirs.entry.is_file() && !theirs.bytes)) continue;
            // A secret that the user adds during the run stays outside.
            if (theirs.bytes &&
                (may_be_secret(path.parent().name(), path.name()) || holds_known_token(*theirs.bytes)))
                continue;
            put_on_scratch(scratch, relative::join(copy_, name), theirs);
            in_copy_[name] = theirs;
        } else if (!host_wrote && is_gits_work(name, ours, theirs, history)) {
            take_to_host(name, ours);
            on_host_[name] = ours;
        } else if (theirs.exists() || !is_made_at_each_start(folder_.name(), name)) {
            HeldWrites::Write write{ours};
            if (ours.entry.is_file() && !ours.bytes)
                write.large_file = scratch.open_file(relative::join(copy_, name));
            if (!ours.entry.is_file() || ours.bytes || write.large_file) held.add(path, std::move(write));
        }
    }
}

void Shadow::finish() const {
    if (has_lost_files_) remove_empty_folder(host_tree(), in_host_tree(folder_));
}

}  // namespace agentbox::quarantine
