#include "backends/qemu/devices.hpp"

#include <sys/mount.h>
#include <sys/syscall.h>

#include <thread>

#include "backends/qemu/plan.hpp"
#include "core/base/error.hpp"
#include "image/kernel_initrd.hpp"
#include "sys/event_loop.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

using namespace std::chrono_literals;

void mount_kernel_files(const char* type, const char* target) {
    mkdir(target, S_IRWXU);
    check(mount(type, target, type, MS_NOSUID | MS_NOEXEC, nullptr), "mount, in the guest,", target);
}

std::vector<std::string> names_in(const std::string& folder) {
    std::vector<std::string> names;
    if (const Fd opened = open_at(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY)) {
        for (DirEntry& entry : list_directory(opened.get())) names.push_back(std::move(entry.name));
    }
    std::sort(names.begin(), names.end());
    return names;
}

/// Which module needs which differs between releases, so one that lacks a symbol gets another turn.
void load_modules() {
    const Path folder(kernel::modules_folder);
    std::vector<std::string> waiting = names_in(folder.str());
    const auto load = [&](const std::string& name) {
        const Fd file = open_at(AT_FDCWD, (folder / name).str(), O_RDONLY);
        if (syscall(SYS_finit_module, file.get(), "", 0) == 0 || errno == EEXIST) return true;
        if (errno != ENOENT) throw SystemError("load the guest kernel's module", errno, name);
        return false;
    };
    while (!waiting.empty()) {
        if (std::erase_if(waiting, load) == 0)
            fail("the guest kernel's module {} needs another that was not kept", waiting.front());
    }
    remove_tree(AT_FDCWD, folder.str());  // it takes the guest's memory
}

}  // namespace

void start_devices() {
    mount_kernel_files("devtmpfs", "/dev");
    mount_kernel_files("proc", "/proc");
    mount_kernel_files("sysfs", "/sys");
    load_modules();
}

Fd open_link() {
    // QEMU announces the port, and then its name, some time after the driver has started.
    const Path ports("/sys/class/virtio-ports");
    if (access(ports.c_str(), F_OK) < 0) fail("the guest kernel lacks the driver virtio_console");
    for (const auto deadline = Clock::now() + 30s; Clock::now() < deadline;
         std::this_thread::sleep_for(2ms)) {
        for (const std::string& port : names_in(ports.str())) {
            if (trim(read_file(AT_FDCWD, (ports / port / "name").str()).value_or("")) != microvm::link_port)
                continue;
            if (Fd link = open_at(AT_FDCWD, "/dev/" + port, O_RDWR)) return link;
        }
    }
    fail("the guest kernel found no virtio-serial port; it needs ACPI and the driver virtio_mmio");
}

}  // namespace agentbox::guest
