// --gpu: the nodes for computing and rendering, what their libraries read in /sys, and NVIDIA's libraries,
// which must match the host's kernel module. /proc/driver/nvidia is in every /proc.

#include <sys/sysmacros.h>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view reason = "--gpu";

// Not nvidia-modeset or /dev/dri/card*, which drive the screen, nor nvidia-caps, which configures MIG.
constexpr std::string_view nvidia_nodes[] = {"nvidia[0-9]", "nvidia[0-9][0-9]", "nvidiactl", "nvidia-uvm",
                                             "nvidia-uvm-tools"};
// The module's state, which libcuda checks before it tries to load it, and the layout of memory.
constexpr std::string_view nvidia_facts[] = {
    "/sys/module/nvidia",         "/sys/module/nvidia_uvm",   "/sys/module/nvidia_drm",
    "/sys/module/nvidia_modeset", "/sys/devices/system/node", "/sys/devices/system/memory/block_size_bytes"};
constexpr std::string_view library_folders[] = {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                                "/usr/lib64", "/usr/local/nvidia/lib64", "/usr/lib"};
constexpr std::string_view nvidia_libraries[] = {"libcuda.so*",    "libcudadebugger.so*", "libnvidia-*.so*",
                                                 "libnvcuvid.so*", "libnvoptix.so*",      "lib*_nvidia.so*"};
constexpr std::string_view nvidia_tools[] = {"/usr/bin/nvidia-smi", "/usr/local/nvidia/bin/nvidia-smi"};
/// Where the loaders of OpenCL, Vulkan and EGL learn of a driver.
constexpr std::string_view registration_folders[] = {"/etc/OpenCL/vendors", "/etc/vulkan/icd.d",
                                                     "/etc/glvnd/egl_vendor.d", "/usr/share/vulkan/icd.d",
                                                     "/usr/share/glvnd/egl_vendor.d"};

template <typename Patterns>
std::vector<Path> nodes_in(const Draft& draft, const Path& folder, const Patterns& patterns) {
    std::vector<Path> nodes;
    for (const DirEntry& entry : draft.files.list(folder)) {
        if (matches_any(patterns, entry.name) && S_ISCHR(draft.files.info(folder / entry.name).type))
            nodes.push_back(folder / entry.name);
    }
    return nodes;
}

/// Shows a part of /sys, read-only, by the name that it is looked up by too.
void show_facts(Draft& draft, const Path& name) {
    const Resolved found = resolve(draft.files, name.str());
    if (!found.exists()) return;
    if (!draft.is_shown(found.path)) draft.show(found, reason).access.execute = false;
    draft.link(name, found.path);
}

void show_nvidia_facts(Draft& draft) {
    for (const std::string_view name : nvidia_facts) show_facts(draft, Path(name));
    for (const DirEntry& card : draft.files.list(Path("/proc/driver/nvidia/gpus")))
        show_facts(draft, Path("/sys/bus/pci/devices") / card.name);
}

/// libdrm goes from a node's number to its card's folder, which holds the node's own.
void show_render_facts(Draft& draft, const Path& node) {
    const dev_t number = draft.files.info(node).device;
    const Path by_number(fmt::format("/sys/dev/char/{}:{}", major(number), minor(number)));
    const Resolved card = resolve(draft.files, (by_number / "device").str());
    if (!card.exists()) return;
    show_facts(draft, card.path);
    show_facts(draft, by_number);
    show_facts(draft, Path("/sys/class/drm") / node.name());
}

void show_file_at(Draft& draft, const Path& name, const Path& target) {
    const Resolved file = resolve(draft.files, name.str());
    if (file.info.kind == FileKind::file) draft.show(file, reason).target = target;
}

/// Those under /usr come with the host's own root.
void show_registrations(Draft& draft) {
    for (const std::string_view name : registration_folders) {
        const Path folder(name);
        if (draft.is_shown(folder)) continue;
        for (const DirEntry& entry : draft.files.list(folder)) {
            // Other makers' entries name libraries that a foreign root lacks.
            if (!draft.root || name_matches("*nvidia*", entry.name))
                show_file_at(draft, folder / entry.name, folder / entry.name);
        }
    }
}

void append_to_search_path(Draft& draft, const std::string& variable, const Path& folder) {
    std::string& folders = draft.image_environment[variable];
    folders += fmt::format("{}{}", folders.empty() ? "" : ":", folder);
}

/// A foreign root has no such libraries, and its ld.so.cache would not list them.
void lend_nvidia_driver(Draft& draft) {
    const Path libraries = Path(inside::own) / "gpu/lib";
    const Path tools = Path(inside::own) / "gpu/bin";
    // Where /usr/lib is not the first that has the driver, it holds the 32-bit one.
    const auto folder = std::find_if(std::begin(library_folders), std::end(library_folders), [&](auto name) {
        return resolve(draft.files, (Path(name) / "libcuda.so.1").str()).exists();
    });
    if (folder == std::end(library_folders)) {
        fail("--gpu: the host has an NVIDIA GPU, but no libcuda.so.1 in {}; install the driver's libraries",
             fmt::join(library_folders, ", "));
    }
    const Path found = resolve(draft.files, *folder).path;
    for (const DirEntry& entry : draft.files.list(found)) {
        if (matches_any(nvidia_libraries, entry.name))
            show_file_at(draft, found / entry.name, libraries / entry.name);
    }
    for (const std::string_view tool : nvidia_tools)
        show_file_at(draft, Path(tool), tools / Path(tool).name());
    append_to_search_path(draft, "LD_LIBRARY_PATH", libraries);
    append_to_search_path(draft, "PATH", tools);
}

/// Since driver 570, cuInit fails unless it can name its threads through /proc/PID/task/TID/comm. Neither a
/// mount nor Landlock can open that file alone. plan_covers keeps all but the processes' folders read-only.
void let_threads_be_named(Draft& draft) {
    for (Mount& mount : draft.plan.mounts) {
        if (mount.kind == MountKind::proc) mount.access.write = true;
    }
    if (!draft.policy.workspace.exec || !draft.policy.commands.allow.empty()) {
        draft.plan.degraded.emplace_back(
            "gpu: CUDA needs a writable /proc/PID, where a process can rewrite its own code through mem");
    }
}

}  // namespace

void plan_gpu(Draft& draft) {
    const Path dev("/dev");
    const std::vector<Path> nvidia = nodes_in(draft, dev, nvidia_nodes);
    const bool has_nvidia =
        any_of(nvidia, [](const Path& node) { return name_matches("nvidia[0-9]*", node.name()); });
    constexpr std::string_view render_nodes[] = {"renderD*"};
    const std::vector<Path> render = nodes_in(draft, dev / "dri", render_nodes);
    if (!has_nvidia && render.empty()) {
        fail(
            "--gpu: this host has no /dev/nvidia0 or /dev/dri/renderD*; load the GPU's driver (for NVIDIA, "
            "run nvidia-smi once), or drop --gpu");
    }
    for (const Path& node : render) {
        // CUDA needs none of these, and they are often closed where its own nodes are not.
        draft.show_device(node, node, reason).optional = has_nvidia;
        show_render_facts(draft, node);
    }
    if (has_nvidia) {
        for (const Path& node : nvidia) draft.show_device(node, node, reason);
        show_nvidia_facts(draft);
        let_threads_be_named(draft);
        if (draft.root) lend_nvidia_driver(draft);
        if (!contains(nvidia, dev / "nvidia-uvm")) {
            draft.plan.notices.emplace_back(
                "CUDA needs /dev/nvidia-uvm, which a sandbox cannot create; run 'nvidia-modprobe -u -c0' "
                "first");
        }
    }
    show_registrations(draft);
}

}  // namespace agentbox
