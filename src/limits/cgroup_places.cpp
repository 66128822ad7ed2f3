#include "limits/cgroup_places.hpp"

#include <fmt/format.h>
#include <sys/xattr.h>

#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool is_slice(std::string_view name) {
    return name.ends_with(".slice");
}

/// From below the hierarchy's top down to `cgroup`.
std::vector<Path> steps_to(const Path& cgroup) {
    std::vector<Path> steps;
    for (Path path = cgroup; path != Path(cgroup_hierarchy); path = path.parent())
        steps.insert(steps.begin(), path);
    return steps;
}

/// systemd 251 and later mark such a unit. Any version gives it to the unit's user.
bool is_delegated(const Path& unit) {
    if (name_matches(fmt::format("{}{:?<10}.scope", cgroup_prefix, ""), unit.name())) return true;
    char mark = 0;
    if (getxattr(unit.c_str(), "user.delegate", &mark, 1) == 1 && mark == '1') return true;
    struct stat own {};
    struct stat above {};
    return stat(unit.c_str(), &own) == 0 && stat(unit.parent().c_str(), &above) == 0 &&
           own.st_uid != above.st_uid;
}

/// systemd gives every unit 15% of the machine's tasks, and a new scope too. Much less is somebody's choice.
bool is_chosen_task_limit(uint64_t tasks) {
    const auto setting = [](const char* path) {
        return keyed_number(read_file(AT_FDCWD, path).value_or(""), "").value_or(UINT64_MAX);
    };
    return tasks < std::min(setting("/proc/sys/kernel/pid_max"), setting("/proc/sys/kernel/threads-max")) / 7;
}

bool has_a_limit(const Path& cgroup) {
    const auto text_of = [&](const char* file) {
        return std::string(trim(read_file(AT_FDCWD, (cgroup / file).str()).value_or("")));
    };
    for (const char* file :
         {"memory.max", "memory.high", "memory.swap.max", "cpu.max", "io.max", "cpuset.cpus"}) {
        if (const std::string text = text_of(file); !text.empty() && !text.starts_with("max")) return true;
    }
    const auto tasks = parse_unsigned(text_of("pids.max"));
    return tasks && is_chosen_task_limit(*tasks);
}

}  // namespace

std::optional<Path> cgroup_of(pid_t pid) {
    const std::string table =
        pid == 0 ? read_file(AT_FDCWD, "/proc/self/cgroup").value_or("") : read_process_file(pid, "cgroup");
    for (const std::string_view line : split(table, '\n')) {
        if (line.starts_with("0::/") && !line.starts_with("0::/.."))
            return Path(cgroup_hierarchy) / line.substr(4);
    }
    return std::nullopt;
}

std::optional<Path> delegated_top(const Path& own) {
    // systemd manages the top, the slices, and the top of each user's own systemd.
    bool is_managed = access("/run/systemd/system", F_OK) == 0;
    std::optional<Path> top = is_managed ? std::nullopt : std::optional(Path(cgroup_hierarchy));
    for (const Path& step : steps_to(own)) {
        const std::string name(step.name());
        const bool is_unit =
            matches_any(std::array{"*.service", "*.scope", "*.socket", "*.mount", "*.swap"}, name);
        if (is_slice(name) || name_matches("user@*.service", name)) {
            is_managed = true;
            top.reset();
        } else if (std::exchange(is_managed, false) && (!is_unit || is_delegated(step))) {
            top = step;
        }
    }
    return top;
}

bool would_escape_a_limit(const Path& own, const Path& destination) {
    return any_of(steps_to(own),
                  [&](const Path& step) { return !step.contains(destination) && has_a_limit(step); });
}

ScopePlace scope_place_for(const Path& own, uid_t user) {
    const Path top(cgroup_hierarchy);
    const Path manager =
        user == 0 ? top : top / fmt::format("user.slice/user-{0}.slice/user@{0}.service", user);
    if (!manager.contains(own)) return {manager / "app.slice", "app.slice", false};
    ScopePlace place{manager, "-.slice"};
    for (const Path& step : steps_to(own)) {
        if (step.parent() == place.slice && is_slice(step.name())) place = {step, std::string(step.name())};
    }
    // systemd puts this before a unit's name that could be taken for one of the kernel's files.
    if (place.slice_name.starts_with('_')) place.slice_name.erase(0, 1);
    return place;
}

}  // namespace agentbox
