#include "limits/cgroup_parent.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include <thread>

#include "limits/systemd_scope.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr const char* hierarchy = "/sys/fs/cgroup";
constexpr std::string_view controllers[] = {"memory", "pids", "cpu", "io"};

std::optional<Path> own_cgroup() {
    const std::string table = read_file(AT_FDCWD, "/proc/self/cgroup").value_or("");
    for (const std::string_view line : split(table, '\n')) {
        if (line.starts_with("0::/") && !line.starts_with("0::/..")) return Path(hierarchy) / line.substr(4);
    }
    return std::nullopt;
}

bool lists(int folder, const char* file, std::string_view word) {
    const std::string text = read_file(folder, file).value_or("");
    return contains(split(trim(text), ' '), word);
}

bool enable_below(int cgroup, std::string_view controller) {
    return is_enabled_below(cgroup, controller) ||
           try_write_file(cgroup, "cgroup.subtree_control", fmt::format("+{}", controller));
}

std::unique_ptr<CgroupParent> open_if_ours(const Path& path) {
    Fd folder = open_at(AT_FDCWD, path.str(), O_RDONLY | O_DIRECTORY);
    const auto is_writable = [&](const char* name) {
        return faccessat(folder.get(), name, W_OK, AT_EACCESS) == 0;
    };
    if (!folder || !is_writable(".") || !is_writable("cgroup.procs")) return nullptr;
    if (!lists(folder.get(), "cgroup.controllers", "memory") ||
        !lists(folder.get(), "cgroup.controllers", "pids"))
        return nullptr;
    return std::make_unique<CgroupParent>(std::move(folder));
}

/// systemd moves us some time after it has answered.
std::optional<Path> wait_for_scope(const std::string& unit) {
    for (int attempt = 0; attempt < 5000; ++attempt) {
        auto own = own_cgroup();
        if (own && own->name() == unit) return own;
        std::this_thread::sleep_for(1ms);
    }
    return std::nullopt;
}

}  // namespace

bool is_enabled_below(int cgroup, std::string_view controller) {
    return lists(cgroup, "cgroup.subtree_control", controller);
}

bool enable_required_controllers(int cgroup) {
    return enable_below(cgroup, "memory") && enable_below(cgroup, "pids");
}

bool enable_from_above(int cgroup, std::string_view controller) {
    if (!lists(cgroup, "cgroup.controllers", controller)) {
        const Fd above = open_at(cgroup, "..", O_RDONLY | O_DIRECTORY);
        const bool is_ours = above && faccessat(above.get(), "cgroup.subtree_control", W_OK, AT_EACCESS) == 0;
        if (!is_ours || !enable_from_above(above.get(), controller)) return false;
    }
    return enable_below(cgroup, controller);
}

Fd make_locked_cgroup(int parent, const std::string& name) {
    // Another run's sweep may take it between the two steps.
    for (int attempt = 0; attempt < 8; ++attempt) {
        if (mkdirat(parent, name.c_str(), cgroup_mode) < 0 && errno != EEXIST) break;
        Fd folder = open_at(parent, name, O_RDONLY | O_DIRECTORY);
        if (folder && flock(folder.get(), LOCK_EX) == 0 &&
            faccessat(folder.get(), "cgroup.procs", F_OK, 0) == 0)
            return folder;
    }
    return {};
}

std::unique_ptr<CgroupParent> CgroupParent::find(const std::string& id) {
    struct statfs filesystem {};
    if (statfs(hierarchy, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC) return nullptr;
    const auto own = own_cgroup();
    if (!own) return nullptr;

    // A cgroup that holds processes cannot give controllers to children, unless it is the machine's root.
    const Path top(hierarchy);
    for (Path path = *own == top ? top : own->parent(); top.contains(path); path = path.parent()) {
        auto parent = open_if_ours(path);
        if (parent && enable_required_controllers(parent->folder())) return parent;
    }
    if (auto parent = open_if_ours(*own); parent && parent->step_aside(id)) return parent;

    const std::string unit = fmt::format("{}{}.scope", cgroup_prefix, id);
    const auto scope = request_systemd_scope(unit) ? wait_for_scope(unit) : std::nullopt;
    auto parent = scope ? open_if_ours(*scope) : nullptr;
    if (!parent || !parent->step_aside(id)) return nullptr;
    parent->own_leaf_.clear();  // systemd removes the scope when we exit
    return parent;
}

CgroupParent::~CgroupParent() {
    if (own_leaf_.empty()) return;
    for (const std::string_view name : controllers)
        try_write_file(folder(), "cgroup.subtree_control", fmt::format("-{}", name));
    try_write_file(folder(), "cgroup.procs", "0");
    unlinkat(folder(), own_leaf_.c_str(), AT_REMOVEDIR);
}

/// If we are alone in our cgroup, moves us into a leaf, so that it can become a parent.
bool CgroupParent::step_aside(const std::string& id) {
    if (trim(read_file(folder(), "cgroup.procs").value_or("")) != std::to_string(getpid())) return false;
    own_leaf_ = fmt::format("{}{}-supervisor", cgroup_prefix, id);
    own_leaf_lock_ = make_locked_cgroup(folder(), own_leaf_);
    return own_leaf_lock_ && try_write_file(own_leaf_lock_.get(), "cgroup.procs", "0") &&
           enable_required_controllers(folder());
}

}  // namespace agentbox
