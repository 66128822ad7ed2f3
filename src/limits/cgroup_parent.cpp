#include "limits/cgroup_parent.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "core/base/error.hpp"
#include "limits/systemd_scope.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view controllers[] = {"memory", "pids", "cpu", "io"};

bool lists(int folder, const char* file, std::string_view word) {
    const std::string text = read_file(folder, file).value_or("");
    return contains(split(trim(text), ' '), word);
}

/// systemd moves a process some time after it has answered.
std::optional<Path> wait_for_scope(pid_t pid, const std::string& unit) {
    for (int attempt = 0; attempt < 5000; ++attempt) {
        auto place = cgroup_of(pid);
        if (place && place->name() == unit) return place;
        std::this_thread::sleep_for(1ms);
    }
    return std::nullopt;
}

/// A child that holds nothing and does nothing for as long as we live. 0 if there is no room for one.
pid_t start_placeholder() {
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child != 0) return std::max(child, 0);
    close_range(0, ~0U, 0);
    prctl(PR_SET_NAME, "agentbox-scope");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    while (getppid() == parent) pause();
    _exit(EXIT_SUCCESS);
}

}  // namespace

bool enable_below(int cgroup, std::string_view controller) {
    return is_enabled_below(cgroup, controller) ||
           try_write_file(cgroup, "cgroup.subtree_control", fmt::format("+{}", controller));
}

bool is_enabled_below(int cgroup, std::string_view controller) {
    return lists(cgroup, "cgroup.subtree_control", controller);
}

bool enable_required_controllers(int cgroup) {
    return enable_below(cgroup, "memory") && enable_below(cgroup, "pids");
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
    if (statfs(cgroup_hierarchy, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC) return nullptr;
    const auto own = cgroup_of(0);
    if (!own) return nullptr;
    if (auto parent = std::make_unique<CgroupParent>(); parent->use_delegated(*own, id)) return parent;
    if (auto parent = std::make_unique<CgroupParent>(); parent->use_scope(*own, id)) return parent;
    return nullptr;
}

CgroupParent::~CgroupParent() {
    if (placeholder_ != 0) {  // systemd removes the scope once it is empty
        kill(placeholder_, SIGKILL);
        retry_on_eintr([&] { return waitpid(placeholder_, nullptr, 0); });
    }
    if (own_leaf_.empty()) return;
    for (const std::string_view name : controllers)
        try_write_file(folder(), "cgroup.subtree_control", fmt::format("-{}", name));
    try_write_file(folder(), "cgroup.procs", "0");
    unlinkat(folder(), own_leaf_.c_str(), AT_REMOVEDIR);
}

bool CgroupParent::open_if_ours(const Path& path) {
    path_ = path;
    folder_ = open_at(AT_FDCWD, path.str(), O_RDONLY | O_DIRECTORY);
    const auto is_writable = [&](const char* name) {
        return faccessat(folder(), name, W_OK, AT_EACCESS) == 0;
    };
    return folder_ && is_writable(".") && is_writable("cgroup.procs") &&
           lists(folder(), "cgroup.controllers", "memory") && lists(folder(), "cgroup.controllers", "pids");
}

bool CgroupParent::use_delegated(const Path& own, const std::string& id) {
    const auto top = delegated_top(own);
    if (!top) return false;
    top_ = *top;
    // A cgroup that holds processes cannot give controllers to children, unless it is the machine's root.
    for (Path path = own == Path(cgroup_hierarchy) ? own : own.parent();
         top_.contains(path) && !would_escape_a_limit(own, path); path = path.parent()) {
        if (open_if_ours(path) && enable_required_controllers(folder())) return true;
    }
    return open_if_ours(own) && step_aside(getpid(), id);
}

bool CgroupParent::use_scope(const Path& own, const std::string& id) {
    const ScopePlace place = scope_place_for(own, geteuid());
    // We would have to move too, and a service must keep its processes, if only to stop them.
    if (!place.is_within_reach && !own.name().ends_with(".scope")) return false;
    if (!can_reach_systemd() || would_escape_a_limit(own, place.slice)) return false;
    if (place.is_within_reach) placeholder_ = start_placeholder();
    const pid_t occupant = place.is_within_reach ? placeholder_ : getpid();
    const std::string unit = fmt::format("{}{}.scope", cgroup_prefix, id);
    if (occupant == 0 || !request_systemd_scope(unit, place.slice_name, occupant)) return false;
    const auto scope = wait_for_scope(occupant, unit);
    if (!scope || !open_if_ours(*scope) || !step_aside(occupant, id)) return false;
    top_ = *scope;
    own_leaf_.clear();  // it goes with the scope
    return true;
}

/// If `occupant` is alone in the cgroup, moves it into a leaf, so that the cgroup can become a parent.
bool CgroupParent::step_aside(pid_t occupant, const std::string& id) {
    const std::string pid = std::to_string(occupant);
    if (trim(read_file(folder(), "cgroup.procs").value_or("")) != pid) return false;
    const std::string leaf = fmt::format("{}{}-supervisor", cgroup_prefix, id);
    if (occupant == getpid()) own_leaf_ = leaf;
    own_leaf_lock_ = make_locked_cgroup(folder(), leaf);
    return own_leaf_lock_ && try_write_file(own_leaf_lock_.get(), "cgroup.procs", pid) &&
           enable_required_controllers(folder());
}

bool CgroupParent::enable_from_above(std::string_view controller) const {
    std::vector<Path> downwards;
    for (Path path = path_; top_.contains(path); path = path.parent())
        downwards.insert(downwards.begin(), path);
    for (const Path& path : downwards)
        enable_below(open_at(AT_FDCWD, path.str(), O_RDONLY | O_DIRECTORY).get(), controller);
    return is_enabled_below(folder(), controller);
}

}  // namespace agentbox
