#include "image/kernel_initrd.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <elf.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

#include <cstdio>
#include <ctime>
#include <memory>
#include <span>

#include "core/base/error.hpp"
#include "plan/guest.hpp"
#include "plan/resolve.hpp"

namespace agentbox::kernel {
namespace {

constexpr const char* own_binary = "/proc/self/exe";
constexpr size_t largest_part = size_t{1} << 30;

/// Changes whenever one of the files does, and costs no reading.
std::string name_for(const Prepared& kernel) {
    std::vector<Path> files = kernel.modules;
    files.emplace_back(own_binary);
    std::string facts;
    for (const Path& file : files) {
        struct stat status {};
        check(stat(file.c_str(), &status), "inspect", file.str());
        facts += fmt::format("{} {} {} {}.{}\n", status.st_dev, status.st_ino, status.st_size,
                             status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return fmt::format("{:016x}.cpio", std::hash<std::string>()(facts));
}

std::string content_of(const Path& file) {
    auto content = read_file(AT_FDCWD, file.str(), largest_part);
    if (!content) throw SystemError("read", errno, file.str());
    return std::move(*content);
}

/// Symbols and debugging data follow the segments, and would only take the guest's memory.
size_t loaded_size() {
    const std::span segments(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
    size_t end = 0;
    for (const Elf64_Phdr& segment : segments) end = std::max(end, segment.p_offset + segment.p_filesz);
    return end;
}

class CpioWriter {
public:
    CpioWriter(int file, const Path& name) : name_(name) {
        verify(archive_write_set_format_cpio_newc(writer_.get()) == ARCHIVE_OK &&
               archive_write_open_fd(writer_.get(), file) == ARCHIVE_OK);
    }

    void add(const Path& path, mode_t mode, std::string_view content = {}, dev_t device = 0) {
        const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                             archive_entry_free);
        archive_entry_copy_pathname(entry.get(), std::string(path.below(Path())).c_str());
        archive_entry_set_mode(entry.get(), mode);
        archive_entry_set_nlink(entry.get(), 1);
        archive_entry_set_rdev(entry.get(), device);
        archive_entry_set_size(entry.get(), std::ssize(content));
        verify(archive_write_header(writer_.get(), entry.get()) == ARCHIVE_OK);
        if (!content.empty())
            verify(archive_write_data(writer_.get(), content.data(), content.size()) == std::ssize(content));
    }

    void finish() { verify(archive_write_close(writer_.get()) == ARCHIVE_OK); }

private:
    void verify(bool went_well) const {
        if (!went_well) throw SystemError("write", archive_errno(writer_.get()), name_.str());
    }

    const Path& name_;
    std::unique_ptr<archive, int (*)(archive*)> writer_{archive_write_new(), archive_write_free};
};

void write_initrd(const Path& path, const Prepared& kernel) {
    // Readable by all: QEMU runs as an unprivileged user. The folder keeps others out.
    const Fd file = open_at(AT_FDCWD, path.str(), O_WRONLY | O_CREAT | O_EXCL, 0644);
    check(file ? fchmod(file.get(), 0644) : -1, "write", path.str());
    CpioWriter disk(file.get(), path);
    const Path init(guest_init_path);
    const Path modules(kernel::modules_folder);
    for (const Path& folder : {Path("/dev"), init.parent(), modules}) disk.add(folder, S_IFDIR | 0755);
    disk.add(Path("/dev/console"), S_IFCHR | 0600, {}, makedev(5, 1));
    disk.add(init, S_IFREG | 0755, std::string_view(content_of(Path(own_binary))).substr(0, loaded_size()));
    int position = 0;
    for (const Path& module : kernel.modules)
        disk.add(modules / fmt::format("{:03}-{}", position++, module.name()), S_IFREG | 0600,
                 content_of(module));
    disk.finish();
    check(fdatasync(file.get()), "write", path.str());
}

/// A run touches its disk just before it needs it, and a running guest has no more use for the file.
void prune(const Path& folder) {
    constexpr time_t longest_unused_seconds = 3600;
    const Fd opened = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY);
    if (!opened) return;
    for (const DirEntry& entry : list_directory(opened.get())) {
        struct stat status {};
        if (fstatat(opened.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            std::time(nullptr) - status.st_mtime > longest_unused_seconds) {
            unlinkat(opened.get(), entry.name.c_str(), 0);
        }
    }
}

}  // namespace

Path cached_initrd(const Host& host, const Prepared& kernel) {
    const Path folder = resolve(*host.files, (host.own.data / "initrd").str()).path;
    Path path = folder / name_for(kernel);
    if (access(folder.c_str(), F_OK) == 0) require_trusted(folder);
    if (utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0) {
        require_trusted(path);
        return path;
    }

    // Parallel runs each make the same bytes under a name of their own, and the first one's stays:
    // a file that is replaced while another run binds it cannot be mounted.
    const Path partial = folder / (random_name(8) + ".partial");
    try {
        make_private_directories(folder);
        require_trusted(folder);
        prune(folder);
        write_initrd(partial, kernel);
        if (link(partial.c_str(), path.c_str()) < 0 && errno != EEXIST)
            check(rename(partial.c_str(), path.c_str()), "write", path.str());  // no hard links here
        unlink(partial.c_str());
    } catch (const SystemError& error) {
        unlink(partial.c_str());
        fail("{}; the guest's RAM disk is kept there, so make room, or set XDG_DATA_HOME", error.what());
    }
    return path;
}

}  // namespace agentbox::kernel
