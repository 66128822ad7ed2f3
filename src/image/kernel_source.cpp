#include "image/kernel_source.hpp"

#include <functional>
#include <set>

#include "core/base/error.hpp"
#include "image/kernel_image.hpp"
#include "image/tar.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::kernel {
namespace {

struct Driver {
    std::string_view name;
    bool is_required;  ///< the others exist only in some releases, or can be done without
};
/// In the order of loading.
constexpr Driver drivers[] = {
    {"virtio_ring", false}, {"virtio", false}, {"virtio_mmio", true}, {"virtio_console", true},
    {"virtio_rng", false},  {"netfs", false},  {"fscache", false},    {"9pnet", true},
    {"9pnet_virtio", true}, {"9p", true}};

constexpr std::string_view image_prefix = "vmlinuz-";
constexpr std::string_view deb_signature = "!<arch>\n";

/// "virtio_rng" for ".../virtio-rng.ko.xz". Empty if it is no module.
std::string module_name(const Path& path) {
    const std::string_view file = path.name();
    const size_t dot = std::min(file.find('.'), file.size());
    if (!contains(std::array{".ko", ".ko.gz", ".ko.xz", ".ko.zst"}, file.substr(dot))) return {};
    std::string name(file.substr(0, dot));
    std::replace(name.begin(), name.end(), '-', '_');
    return name;
}

/// Is shown each file of a kernel's, and keeps those that matter.
class Picker {
public:
    void offer(const Path& path, const std::function<std::string()>& read) {
        const std::string module = module_name(path);
        if (path.name().starts_with(image_prefix)) {
            take_image(path.name().substr(image_prefix.size()), read());
        } else if (path.name() == "vmlinuz") {  // kept among its modules
            take_image(path.parent().name(), read());
        } else if (path.name() == "modules.builtin") {
            note_release(path);
            const std::string lines = read();
            for (const std::string_view line : split(lines, '\n')) built_in_.insert(module_name(Path(line)));
        } else if (any_of(drivers, [&](const Driver& driver) { return driver.name == module; })) {
            note_release(path);
            modules_[module] = decompressed(read());
        }
    }

    const std::string& release() const { return release_; }

    Contents finish() {
        if (!image_)
            fail("there is no boot/vmlinuz-RELEASE in that; name the package that holds the kernel itself");
        auto image = fastest_form(*image_);
        if (!image) fail("vmlinuz-{} is no x86-64 Linux kernel, or is cut short", release_);
        Contents contents{release_, std::move(*image)};
        for (const auto& [name, is_required] : drivers) {
            if (const auto found = modules_.find(name); found != modules_.end()) {
                contents.modules.push_back({found->first, std::move(found->second)});
            } else if (is_required && !built_in_.contains(name)) {
                fail(
                    "kernel {} lacks the driver {}; use a generic kernel rather than a cloud one, and if its "
                    "modules come in other packages, name those too",
                    release_, name);
            }
        }
        return contents;
    }

private:
    void take_image(std::string_view release, std::string bytes) {
        require_release(release);
        image_ = std::move(bytes);
    }

    void note_release(const Path& path) {
        for (Path folder = path.parent(); !folder.is_root(); folder = folder.parent()) {
            if (folder.parent().name() == "modules") return require_release(folder.name());
        }
    }

    void require_release(std::string_view release) {
        if (release.empty() || contains(release, ' ') || printable(release) != release)
            fail("'{}' is no kernel release", release);
        if (release_.empty()) release_ = release;
        if (release_ != release) fail("{} and {} are two kernels; name the files of one", release_, release);
    }

    std::string release_;
    std::optional<std::string> image_;
    std::map<std::string, std::string, std::less<>> modules_;
    std::set<std::string, std::less<>> built_in_;
};

void offer_package(Picker& picker, int file) {
    image::read_tar(image::decompressed(image::data_of_package(image::chunks_of(file, "the package"))),
                    [&](const image::Entry& entry, const image::Chunks& content) {
                        if (entry.kind == image::Entry::Kind::file)
                            picker.offer(Path(entry.name), [&] { return gathered(content); });
                    });
}

void offer_file(Picker& picker, const Path& path) {
    picker.offer(path, [&] {
        auto content = read_file(AT_FDCWD, path.str(), largest_file);
        if (!content) throw SystemError("read", errno, path.str());
        return std::move(*content);
    });
}

void offer_tree(Picker& picker, const Path& folder) {
    const Fd opened = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY);
    for (const DirEntry& entry : list_directory(check(opened.get(), "read", folder.str()))) {
        if (entry.kind == FileKind::directory) offer_tree(picker, folder / entry.name);
        if (entry.kind == FileKind::file) offer_file(picker, folder / entry.name);
    }
}

void offer_installed(Picker& picker, const Path& image) {
    if (!image.name().starts_with(image_prefix) && image.name() != "vmlinuz")
        fail("{} is neither a .deb package nor a kernel named vmlinuz-RELEASE", image);
    offer_file(picker, image);
    const Path top = image.parent().parent();  // of the system that it is installed in
    for (const Path& modules : {top / "lib/modules", top / "usr/lib/modules", top}) {
        if (access((modules / picker.release()).c_str(), F_OK) == 0)
            return offer_tree(picker, modules / picker.release());
    }
    fail("there is no {} with the modules of {}; install them", top / "lib/modules" / picker.release(),
         image);
}

}  // namespace

Contents read_sources(const std::vector<Path>& sources) {
    Picker picker;
    Origin origin{Origin::Kind::files};
    for (const Path& source : sources) {
        const Fd file = open_at(AT_FDCWD, source.str(), O_RDONLY | O_NONBLOCK);
        struct stat status {};
        check(file ? fstat(file.get(), &status) : -1, "read", source.str());
        if (!S_ISREG(status.st_mode))
            fail("{} is no file; name a .deb package, or /boot/vmlinuz-RELEASE", source);
        notice(fmt::format("reading {}", source.name()));
        std::string start(deb_signature.size(), '\0');
        if (pread(file.get(), start.data(), start.size(), 0) > 0 && start == deb_signature) {
            try {
                offer_package(picker, file.get());
            } catch (const Error& error) {
                fail("cannot use the package {}: {}", source, error.what());
            }
        } else {
            // /vmlinuz and /boot/vmlinuz are links to the name with the release.
            const Path image(read_link(AT_FDCWD, descriptor_path(file.get())).value_or(source.str()));
            offer_installed(picker, image);
            if (image.parent() == Path(boot_folder)) origin.kind = Origin::Kind::installed;
        }
    }
    Contents contents = picker.finish();
    contents.origin = origin;
    return contents;
}

}  // namespace agentbox::kernel
