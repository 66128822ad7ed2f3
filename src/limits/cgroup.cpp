#include "limits/cgroup.hpp"

#include <sys/file.h>
#include <sys/syscall.h>

#include <thread>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr const char* leaf_name = "sandbox";

/// Fails with EBUSY while a process is left.
bool try_remove(int parent, const std::string& name, int folder) {
    unlinkat(folder, leaf_name, AT_REMOVEDIR);
    return unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0;
}

/// Docker's filter hides clone3, and with it CLONE_INTO_CGROUP. The kernel itself calls this request invalid.
bool has_clone3() {
    return syscall(SYS_clone3, nullptr, 0) < 0 && errno == EINVAL;
}

/// Ours are called agentbox-ID and agentbox-ID-supervisor. A unit such as agentbox-ci.service is not.
bool is_ours(std::string_view name) {
    const std::string pattern = fmt::format("{}{:?<10}", cgroup_prefix, "");
    return name_matches(pattern, name) || name_matches(pattern + "-supervisor", name);
}

void sweep(int parent) {
    for (const DirEntry& entry : list_directory(parent)) {
        if (!is_ours(entry.name) || entry.name.find('.') != std::string::npos) continue;
        const Fd folder = open_at(parent, entry.name, O_RDONLY | O_DIRECTORY);
        // Only when empty: its init is already killing whatever it holds, and the name may be somebody
        // else's.
        if (folder && flock(folder.get(), LOCK_EX | LOCK_NB) == 0)
            try_remove(parent, entry.name, folder.get());
    }
}

}  // namespace

std::unique_ptr<Cgroup> Cgroup::create(const std::string& id) {
    auto parent = has_clone3() ? CgroupParent::find(id) : nullptr;
    if (!parent) return nullptr;
    sweep(parent->folder());
    auto cgroup = std::make_unique<Cgroup>(std::move(parent), fmt::format("{}{}", cgroup_prefix, id));
    return cgroup->make_folders() ? std::move(cgroup) : nullptr;
}

Cgroup::Cgroup(std::unique_ptr<CgroupParent> parent, std::string name)
    : parent_(std::move(parent)), name_(std::move(name)) {}

bool Cgroup::make_folders() {
    holder_ = make_locked_cgroup(parent_->folder(), name_);
    if (!holder_ || !enable_required_controllers(holder_.get())) return false;
    if (mkdirat(holder_.get(), leaf_name, cgroup_mode) < 0) return false;
    leaf_ = open_at(holder_.get(), leaf_name, O_RDONLY | O_DIRECTORY);
    return static_cast<bool>(leaf_);
}

Cgroup::~Cgroup() {
    // A process that is stuck in the kernel must not hold us up. A later run's sweep will do the rest.
    constexpr int most_attempts = 1000;
    for (int attempt = 0; holder_ && attempt < most_attempts; ++attempt) {
        if (try_remove(parent_->folder(), name_, holder_.get()) || errno != EBUSY) return;
        if (!try_write_file(holder_.get(), "cgroup.kill", "1")) return;
        std::this_thread::sleep_for(1ms);
    }
}

bool Cgroup::offers(std::string_view controller) const {
    return is_enabled_below(holder_.get(), controller);
}

void Cgroup::set_limits(const Limits& limits) const {
    if (limits.memory) {
        write("memory.max", std::to_string(limits.memory->count));
        write("memory.oom.group", "1");
        const bool kernel_has_swap = faccessat(leaf_.get(), "memory.swap.max", F_OK, 0) == 0;
        if (kernel_has_swap) write("memory.swap.max", "0");
    }
    constexpr uint64_t most_pids = uint64_t{4} << 20;
    if (limits.pids) write("pids.max", std::to_string(std::min(*limits.pids + 1, most_pids)));  // init is one
    // Only on demand, because enabling these two changes how the cgroups beside ours are scheduled.
    const auto enable = [&](std::string_view controller) {
        return parent_->enable_from_above(controller) && enable_below(holder_.get(), controller);
    };
    if (limits.cpus && enable("cpu"))
        write("cpu.max", fmt::format("{} 100000", limits.cpus->thousandths * 100));
    if (limits.io_rate && enable("io")) limit_disks(*limits.io_rate);
}

void Cgroup::limit_disks(Bytes rate) const {
    // All of them, since a filesystem's device number need not be that of the disk below it.
    const Fd disks = open_at(AT_FDCWD, "/sys/block", O_RDONLY | O_DIRECTORY);
    check(disks.get(), "list the disks in", "/sys/block");
    for (const DirEntry& disk : list_directory(disks.get())) {
        const auto number = read_file(disks.get(), disk.name + "/dev");
        if (!number) continue;
        const std::string line =
            fmt::format("{0} rbps={1} wbps={1}", trim(*number), std::max<uint64_t>(rate.count, 2));
        if (!try_write_file(leaf_.get(), "io.max", line) && errno != ENODEV) {
            throw SystemError("set io.max for", errno, disk.name);
        }
    }
}

std::chrono::microseconds Cgroup::cpu_time() const {
    return std::chrono::microseconds(read("cpu.stat", "usage_usec"));
}

uint64_t Cgroup::peak_memory() const {
    return read("memory.peak", "");
}

uint64_t Cgroup::processes() const {
    return split(read_file(leaf_.get(), "cgroup.procs").value_or(""), '\n').size();
}

uint64_t Cgroup::refused_forks() const {
    return read("pids.events", "max ");
}

uint64_t Cgroup::oom_kills() const {
    return read("memory.events", "oom_kill ");
}

void Cgroup::write(const char* file, const std::string& value) const {
    if (!try_write_file(leaf_.get(), file, value)) throw SystemError("set the cgroup's", errno, file);
}

uint64_t Cgroup::read(const char* file, std::string_view key) const {
    return keyed_number(read_file(leaf_.get(), file).value_or(""), key).value_or(0);
}

}  // namespace agentbox
