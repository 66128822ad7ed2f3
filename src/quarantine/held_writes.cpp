#include "quarantine/held_writes.hpp"

#include "core/base/error.hpp"
#include "plan/tracked.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/store.hpp"

namespace agentbox::quarantine {

std::vector<std::string> HeldWrites::keep(const std::string& id, const Path& workspace, const Host& host,
                                          const ChangesPolicy& policy) const {
    // A git folder or a grant may lie outside the workspace.
    Path top = workspace;
    for (const auto& [path, write] : writes_) {
        while (!top.contains(path.parent())) top = top.parent();
    }
    const Fd folder = open_without_symlinks(AT_FDCWD, top.str(), O_PATH | O_DIRECTORY);
    const Tree tree(check(folder.get(), "open", top.str()));

    Changes changes;
    uint64_t room = policy.max_size ? policy.max_size->count : UINT64_MAX;
    for (const auto& [path, write] : writes_) {
        const std::string name(path.below(top));
        Change& change =
            changes[name] = {tree.inspect(name), write.version.entry, false, {write.concern}, true};
        if (change.after.size > room) change.concerns.insert(Concern::too_large);
        if (!change.is_left_out()) room -= change.after.size;
        for (std::string up = relative::parent(name); !tree.inspect(up).exists(); up = relative::parent(up))
            changes[up] = {{}, {.kind = NodeKind::directory, .mode = 0755}, false, {write.concern}, true};
    }
    const OpenChangedFile open_changed = [&](const std::string& name) {
        const Write& write = writes_.at(top / name);
        return write.version.bytes
                   ? file_in_memory(*write.version.bytes)
                   : Fd(check(fcntl(write.large_file.get(), F_DUPFD_CLOEXEC, 0), "read", name));
    };
    RunSummary summary{.id = id,
                       .workspace = top,
                       .command = "(held back from a writable workspace)",
                       .project = workspace,
                       .started_in = host.current_folder};
    if (const auto repository = repository_holding(host, workspace / ".git", Path()))
        summary.project = repository->top;
    ChangeStore(host.own).keep(summary, changes, open_changed, tree, policy);

    constexpr size_t most_named = 10;
    constexpr size_t longest_detail = 200;
    std::vector<std::string> lines;
    for (const auto& [path, write] : writes_) {
        if (lines.size() == most_named) {
            lines.push_back(fmt::format("held back {} more; see `agentbox changes list {}`",
                                        writes_.size() - most_named, id));
            break;
        }
        const std::string name = top == workspace ? std::string(path.below(top)) : path.str();
        lines.push_back(
            fmt::format("held back {0}{1}{2}: {3}; to accept it, run `agentbox changes apply {4} {2}`",
                        write.detail.substr(0, longest_detail), write.detail.empty() ? "" : " in ", name,
                        explain(write.concern), id));
    }
    return lines;
}

std::vector<std::string> HeldWrites::set_aside() const {
    std::vector<std::string> lines;
    for (const auto& [path, write] : writes_) {
        // With the real values put back, a masked file or git's configuration would show them there.
        if (!write.version.bytes || write.concern == Concern::masked || !write.detail.empty()) continue;
        const Path aside(path.str() + ".agentbox-held");
        try {
            put_version(host_tree(), in_host_tree(aside),
                        Version::of_text(*write.version.bytes, S_IRUSR | S_IWUSR));
            lines.push_back(fmt::format("the command's version of {} is in {}", path, aside));
        } catch (const Error& error) {
            lines.emplace_back(error.what());
        }
    }
    return lines;
}

}  // namespace agentbox::quarantine
