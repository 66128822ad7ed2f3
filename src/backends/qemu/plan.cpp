// QEMU's command line, and what it needs of the host. The guest gets four devices: a console, one port to the
// bridge, its root over 9p, and entropy.

#include "backends/qemu/plan.hpp"

#include "backends/guest/walls.hpp"
#include "core/base/error.hpp"
#include "host/virtualization.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Kind = MonitorFile::Kind;

constexpr uint64_t mebibyte = uint64_t{1} << 20;
constexpr Bytes least_memory{128 * mebibyte};
constexpr uint64_t most_cpus = 128;  // each is a thread, and QEMU may have 256

const char* const kernel_file = "/monitor/kernel";
const char* const initrd_file = "/monitor/initrd";

uint64_t memory_mebibytes(const Limits& limits, const GuestBoot& parts) {
    // The host backs only what the guest touches, but a guest fills what it has with its page cache.
    if (!limits.memory) return std::max(parts.host_memory_bytes / 2, least_memory.count) / mebibyte;
    return std::min(limits.memory->count, std::max(parts.host_memory_bytes, least_memory.count)) / mebibyte;
}

uint64_t cpu_count(const Limits& limits, const Host& host) {
    const uint64_t available = std::clamp<uint64_t>(host.cpus.size(), 1, most_cpus);
    return limits.cpus ? std::min(limits.cpus->rounded_up(), available) : available;
}

std::string kernel_command_line(bool emulates, const GuestBoot& parts) {
    // A panic reboots at once, by a triple fault, and at a reboot QEMU leaves.
    std::string line = fmt::format(
        "rdinit={} console=ttyS0 quiet loglevel=3 panic=-1 oops=panic reboot=t pci=off no_timer_check "
        "cryptomgr.notests audit=0 cgroup_disable=memory lsm=landlock,yama",
        guest_init_path);
    // Left to measure an emulated clock, the kernel sometimes hangs. An emulated CPU does not speculate.
    if (emulates) line += fmt::format(" tsc_early_khz={} tsc=reliable mitigations=off", parts.clock_khz);
    return line + " -- qemu";  // for init
}

std::vector<std::string> command_line(const Draft& draft, const Path& qemu, const GuestBoot& parts) {
    const bool emulates = draft.policy.microvm.accel == Accelerator::tcg;
    std::vector<std::string> words{qemu.str(), "-nodefaults", "-no-user-config", "-no-reboot"};
    const auto add = [&](std::string_view option, std::string value) {
        words.emplace_back(option);
        words.push_back(std::move(value));
    };
    add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    // Distributions' kernels find the devices through ACPI. Under KVM the old timer and interrupt controller
    // stay, which costs nothing there and spares us assumptions about the host's CPU. One I/O APIC has room
    // for eight devices, and is all that KVM itself provides.
    add("-machine",
        fmt::format("microvm,acpi=on,rtc=on,ioapic2=off,pcie=off,usb=off,dump-guest-core=off,mem-merge=off{}",
                    emulates ? ",pic=off,pit=off" : ""));
    // With a thread for each CPU, QEMU 7.2 can keep a stale translation of code that another CPU is patching.
    // Linux patches itself through a breakpoint, on which the guest then spins for ever.
    add("-accel", emulates ? "tcg,thread=single,tb-size=128" : "kvm");
    // Five-level paging and "fast" string moves slow emulation. Nested virtualization is a large part of KVM
    // that no command needs.
    add("-cpu", emulates ? "max,la57=off,erms=off,fsrm=off,svm=off" : "host,vmx=off,svm=off");
    add("-m", fmt::format("{}M", memory_mebibytes(draft.policy.limits, parts)));
    add("-smp", std::to_string(cpu_count(draft.policy.limits, draft.host)));
    add("-display", "none");
    add("-nic", "none");
    add("-kernel", kernel_file);
    add("-initrd", initrd_file);
    add("-append", kernel_command_line(emulates, parts));
    add("-global", "virtio-mmio.force-legacy=false");

    // The launcher's standard output is the console, and its standard input the link.
    add("-chardev", "file,id=console,path=/proc/self/fd/1,append=on");
    add("-serial", "chardev:console");
    add("-chardev", "socket,id=link,fd=0");
    add("-device", "virtio-serial-device,max_ports=2");
    add("-device", fmt::format("virtserialport,chardev=link,name={}", microvm::link_port));
    add("-device", "virtio-rng-device");

    for (const std::string_view tag : {microvm::system_tag, microvm::live_tag}) {
        // "none" keeps files as they are, with no hidden attributes. The root spans many filesystems, whose
        // inode numbers would collide without "remap".
        add("-fsdev", fmt::format("local,id={},path={},security_model=none,multidevs=remap,readonly={}", tag,
                                  monitor_paths::guest_root, tag == microvm::system_tag ? "on" : "off"));
        add("-device", fmt::format("virtio-9p-device,fsdev={0},mount_tag={0}", tag));
    }
    return words;
}

/// Its libraries, modules and firmware.
void show_installation(Draft& draft, const Path& qemu) {
    std::vector<MonitorFile>& files = draft.plan.guest.files;
    const auto is_shown = [&](const Path& path) {
        return any_of(files, [&](const MonitorFile& file) { return file.target.contains(path); });
    };
    for (const char* name : {"/usr", "/lib", "/lib64", "/nix/store"}) {
        const Resolved folder = resolve(draft.files, name);
        if (!folder.is_folder()) continue;
        if (!is_shown(folder.path)) files.push_back({Kind::host_folder, folder.path, folder.path});
        if (folder.path != Path(name)) files.push_back({Kind::symlink, Path(name), {}, folder.path.str()});
    }
    if (const Resolved cache = resolve(draft.files, "/etc/ld.so.cache"); cache.exists())
        files.push_back({Kind::host_file, Path("/etc/ld.so.cache"), cache.path});
    if (is_shown(qemu)) return;

    files.push_back({Kind::host_file, qemu, qemu});
    for (const char* name : {"share/qemu", "lib/qemu"}) {
        const Resolved folder = resolve(draft.files, name, qemu.parent().parent());
        if (folder.is_folder() && !is_shown(folder.path))
            files.push_back({Kind::host_folder, qemu.parent().parent() / name, folder.path});
    }
}

/// Whoever chooses the kernel is past every wall inside the guest.
void require_kernel_out_of_reach(const Draft& draft) {
    const std::string& setting = draft.policy.microvm.kernel;
    if (setting.empty()) return;
    const Resolved kernel = resolve(draft.files, draft.expand(setting).str());
    const auto require_apart = [&](const Path& top, std::string_view kind) {
        if (top.contains(kernel.path) || kernel.path.contains(top) ||
            any_of(kernel.links, [&](const Path& link) { return top.contains(link); })) {
            fail("microvm.kernel: the {} {} could replace {}; keep the kernel elsewhere", kind, top, setting);
        }
    };
    if (draft.workspace) require_apart(*draft.workspace, "workspace");
    for (const Path& top : draft.plan.writable) require_apart(top, "writable");
}

}  // namespace

Path microvm::find_qemu(const FileView& files) {
    if (auto qemu = find_monitor(files, "qemu-system-x86_64")) return std::move(*qemu);
    fail(
        "microvm isolation needs qemu-system-x86_64 in /usr/bin or /usr/local/bin; install the package "
        "qemu-system-x86");
}

void microvm::plan_qemu(Draft& draft, const PlanAdditions& additions) {
    const Policy& policy = draft.policy;
    if (policy.limits.memory && policy.limits.memory->count < least_memory.count) {
        fail("a virtual machine cannot boot in {}; give it --memory {} or more",
             to_text(*policy.limits.memory), to_text(least_memory));
    }
    if (!policy.microvm.boot_timeout)
        fail("microvm.boot_timeout cannot be none, since a boot can hang; give a duration, such as 10m");
    require_kernel_out_of_reach(draft);
    const bool emulates = policy.microvm.accel == Accelerator::tcg;
    if (emulates) {
        draft.plan.degraded.emplace_back(
            "microvm: accel=tcg emulates the CPU, and QEMU does not promise isolation there; the namespace "
            "sandbox around QEMU still applies");
    }
    GuestPlan& guest = draft.plan.guest;
    guest.boot_timeout = policy.microvm.boot_timeout;
    guest.time_to_kill_a_job = std::chrono::seconds(30);  // it has files to write out first
    if (!additions.boot) return;                          // the plan is only being explained

    const GuestBoot& parts = *additions.boot;
    const Path qemu = microvm::find_qemu(draft.files);
    for (const Path& top : draft.plan.writable) {
        if (top.contains(qemu))
            fail("{} is part of the sandbox's wall, and lies in the writable {}; grant less", qemu, top);
    }
    guest.launcher = command_line(draft, qemu, parts);
    show_installation(draft, qemu);
    guest.files.push_back({Kind::host_file, Path(kernel_file), parts.kernel});
    guest.files.push_back({Kind::host_file, Path(initrd_file), parts.initrd});
    guest.files.push_back({Kind::proc, Path("/proc")});  // 9p changes modes through /proc/self/fd
    if (!emulates) guest.files.push_back({Kind::device, Path(kvm_device), Path(kvm_device)});
}

}  // namespace agentbox
