// --device. Landlock's one rule for /dev covers each node that is shown there.

#include <sys/sysmacros.h>

#include <array>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view memory = "gives access to the host's memory or hardware";
constexpr std::string_view storage = "gives raw access to the host's storage";
constexpr std::string_view console = "gives access to the host's screen, terminals or input";
constexpr std::string_view control = "controls the host's kernel or firmware";
constexpr std::string_view network = "reaches a network or another machine, past the network rules";

struct NumberedDanger {
    unsigned major;
    unsigned first_minor;
    unsigned last_minor;
    std::string_view objection;
};
constexpr unsigned any = ~0U;

// By the fixed numbers of the kernel's devices.txt, which hold whatever a node is called.
constexpr NumberedDanger numbered_dangers[] = {
    {1, 1, 2, memory},       {1, 4, 4, memory},        // mem, kmem; port
    {202, 0, any, memory},   {1, 11, 11, control},     // msr; kmsg
    {4, 0, 63, console},     {5, 1, 1, console},       // virtual consoles; console
    {7, 0, any, console},    {13, 0, any, console},    // vcs; input
    {29, 0, any, console},   {226, 0, 127, console},   // frame buffers; DRM's primary nodes
    {136, 0, any, console},  {10, 223, 223, console},  // pseudo-terminals; uinput
    {9, 0, any, storage},    {21, 0, any, storage},    // tapes; generic SCSI
    {90, 0, any, storage},   {162, 0, any, storage},   // flash; raw
    {10, 234, 237, storage}, {10, 231, 231, memory},   // btrfs, autofs, device mapper, loop; snapshot
    {10, 130, 130, control}, {10, 144, 144, control},  // watchdog; nvram
    {2, 0, any, console},    {3, 0, any, console},     // old pseudo-terminals
    {229, 0, any, console},  {89, 0, any, memory},     // a hypervisor's consoles; I2C
};

// These get their numbers at boot, or have many.
constexpr std::pair<std::string_view, std::string_view> named_dangers[] = {
    {"nvme* ng[0-9]* bsg/* dax* ubi* mmcblk* zfs ublk* ndctl* nmem* megaraid* mpt*ctl cachefiles", storage},
    {"hidraw* uhid usbmon* drm_dp_aux* nvidia-modeset vga_arbiter", console},
    {"vfio/* iommu uio* bus/usb/* fw[0-9]* cxl/* gpiomem* xen/*", memory},
    {"kvm mshv vboxdrv* vhost-* watchdog* tpm* ipmi* mei* rfkill userfaultfd rtc* ptp[0-9]* cuse", control},
    {"sev sev-guest tdx_guest sgx_provision nvidia-caps/*", control},
    {"tap[0-9]* infiniband/* vhci vsock vmci vboxguest vport* binder*", network}};

/// The kernel's own name for a character device, as below /dev.
std::string kernel_name(const Draft& draft, const Resolved& node) {
    const dev_t number = node.info.device;
    const Resolved facts =
        resolve(draft.files, fmt::format("/sys/dev/char/{}:{}/uevent", major(number), minor(number)));
    const std::string lines = draft.files.read(facts.path).value_or("");
    constexpr std::string_view key = "DEVNAME=";
    for (const std::string_view line : split(lines, '\n')) {
        if (line.starts_with(key)) return std::string(line.substr(key.size()));
    }
    return std::string(Path("/dev").contains(node.path) ? node.path.below(Path("/dev")) : node.path.name());
}

/// Why showing it needs --allow-sensitive; empty if it does not.
std::string_view objection_to(const Draft& draft, const Resolved& node) {
    if (S_ISBLK(node.info.type)) return storage;
    const dev_t number = node.info.device;
    for (const NumberedDanger& danger : numbered_dangers) {
        if (major(number) == danger.major && minor(number) >= danger.first_minor &&
            minor(number) <= danger.last_minor) {
            return danger.objection;
        }
    }
    const std::string name = kernel_name(draft, node);
    for (const auto& [patterns, objection] : named_dangers) {
        if (matches_any(split(patterns, ' '), name)) return objection;
    }
    return {};
}

Path destination_of(const Grant& grant, const Path& source) {
    const Path dev("/dev");
    Path target = dev.contains(source) ? source : dev / source.name();
    if (!grant.destination.empty()) target = Path(grant.destination);
    const bool is_taken = any_of(std::array{"/dev/pts", "/dev/ptmx", "/dev/shm", "/dev/fd", "/dev/stdin",
                                            "/dev/stdout", "/dev/stderr"},
                                 [&](const char* place) { return Path(place).contains(target); });
    if (target == dev || !dev.contains(target) || is_taken) {
        fail("{}: a device cannot appear at {}; give it a free place under /dev with PATH:DEST", grant.origin,
             target);
    }
    return target;
}

void add_device(Draft& draft, const Grant& grant) {
    const Path written = draft.expand(grant.path);
    const Resolved node = resolve(draft.files, written.str());
    if (!node.exists())
        fail("{}: {} does not exist or cannot be reached; correct the path", grant.origin, node.path);
    if (draft.took_workspace_link(node)) {
        fail("{}: {} goes through a symlink in the workspace; if you mean {}, name it directly", grant.origin,
             grant.path, node.path);
    }
    if (!S_ISCHR(node.info.type) && !S_ISBLK(node.info.type)) {
        fail(
            "{}: {} is not a device node; {}", grant.origin, node.path,
            node.is_folder() ? "name each node in it" : "use --ro or --rw for a file, --socket for a socket");
    }
    const std::string_view objection = objection_to(draft, node);
    if (!objection.empty() && !draft.policy.filesystem.allow_sensitive)
        fail("{}: {} {}; add --allow-sensitive if you mean it", grant.origin, node.path, objection);

    const Path target = destination_of(grant, node.path);
    const Mount* holder = mount_holding(draft.plan.mounts, target.parent());
    if (holder != nullptr)
        fail("{}: {} is no folder inside; choose another destination", grant.origin, holder->target);
    draft.show_device(node.path, target, grant.origin);
    if (grant.destination.empty() && Path("/dev").contains(written)) draft.link(written, target);
}

}  // namespace

void plan_devices(Draft& draft) {
    const FilesystemPolicy& filesystem = draft.policy.filesystem;
    if (filesystem.devices.empty() && !filesystem.gpu) return;
    if (!draft.plan.abilities.shows_devices) {
        fail("{} is not supported under {} isolation; drop it, or use --isolation namespace",
             filesystem.gpu ? "--gpu" : "--device", draft.plan.isolation);
    }
    if (filesystem.gpu) plan_gpu(draft);
    for (const Grant& grant : filesystem.devices) add_device(draft, grant);
}

}  // namespace agentbox
