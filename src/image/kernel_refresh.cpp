#include "image/kernel_refresh.hpp"

#include <sys/file.h>

#include <cstring>

#include "core/base/error.hpp"
#include "image/kernel_apt.hpp"
#include "plan/resolve.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::kernel {
namespace {

using namespace std::chrono_literals;

bool is_later(const std::string& one, const std::string& other) {
    return strverscmp(one.c_str(), other.c_str()) > 0;
}

/// "rt-amd64" for "6.1.0-18-rt-amd64" and for "6.12.9+deb13-rt-amd64".
std::string_view flavour_of(std::string_view release) {
    for (size_t dash = 0; (dash = release.find('-')) != std::string_view::npos;) {
        release.remove_prefix(dash + 1);
        if (release.find_first_of("0123456789") != 0) return release;
    }
    return {};
}

std::optional<Request> find_installed(const Host& host, const Prepared& kernel) {
    constexpr std::string_view prefix = "vmlinuz-";
    const Path boot(boot_folder);
    std::string latest = kernel.release;
    for (const DirEntry& entry : host.files->list(boot)) {
        if (!entry.name.starts_with(prefix) || entry.kind != FileKind::file) continue;
        const std::string release = entry.name.substr(prefix.size());
        if (flavour_of(release) == flavour_of(kernel.release) && is_later(release, latest)) latest = release;
    }
    const Path image = boot / fmt::format("{}{}", prefix, latest);
    // A package may change and keep its release.
    if (latest == kernel.release && host.files->info(image).changed <= host.files->info(kernel.image).changed)
        return std::nullopt;
    return Request{.sources = {image}};
}

std::optional<Request> find_packaged(const Host& host, const Prepared& kernel, const std::string& package) {
    const Candidate candidate = find_candidate(host, package);
    const bool has_successor = kernel.origin.version.empty()
                                   ? is_later(candidate.release, kernel.release)
                                   : is_later(candidate.version, kernel.origin.version);
    return has_successor ? std::optional(Request{.package = package}) : std::nullopt;
}

/// Changes when the kernel, apt's lists or the installed packages do.
std::string stamp_of(const Host& host, const Prepared& kernel) {
    std::string stamp = "agentbox kernel check 1";
    for (const Path& path :
         {kernel.image, Path("/var/lib/apt/lists"), Path("/var/lib/dpkg/status"), Path(boot_folder)})
        stamp += fmt::format(" {}", host.files->info(path).changed.time_since_epoch().count());
    return stamp + '\n';
}

Prepared replace(const Host& host, const Prepared& kernel) {
    // The caller did not ask for apt, and PATH may lead through a project that a sandbox has written to.
    Host plain = host;
    plain.environment["PATH"] = "/usr/bin:/bin";
    plain.environment.erase("APT_CONFIG");
    std::optional<Request> request = find_successor(plain, kernel);
    if (!request) return kernel;
    notice(fmt::format("the host has a later kernel than the guest's {}; preparing it", kernel.release));
    // Anyone else gets a kernel of their own, which wins over the system's.
    request->is_shared =
        host.caller.uid == 0 && kernel.place == resolve(*host.files, system_folder().str()).path;
    request->folder =
        resolve(*host.files, (request->is_shared ? system_folder() : user_folder(host)).str()).path;
    return prepare(plain, *request).kernel;
}

}  // namespace

std::optional<Request> find_successor(const Host& host, const Prepared& kernel) {
    switch (kernel.origin.kind) {
        case Origin::Kind::files: return std::nullopt;
        case Origin::Kind::installed: return find_installed(host, kernel);
        case Origin::Kind::package: return find_packaged(host, kernel, kernel.origin.package);
        case Origin::Kind::unrecorded: break;
    }
    const bool may_be_default =
        flavour_of(kernel.release) == "amd64" && access("/usr/bin/apt-cache", X_OK) == 0;
    return may_be_default ? find_packaged(host, kernel, default_package) : find_installed(host, kernel);
}

Refreshed refresh(const Host& host, const Prepared& kernel) {
    if (kernel.origin.kind == Origin::Kind::files) return {kernel};
    // It holds the stamp of the last look, and then the shortfall. Its lock makes parallel runs share one
    // download.
    const Path record = host.own.data / "kernel-check";
    make_private_directories(record.parent());
    const Fd file = open_at(AT_FDCWD, record.str(), O_RDWR | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    check(file ? flock(file.get(), LOCK_EX) : -1, "lock", record.str());
    Refreshed outcome{choose(host, "", Path())};

    const std::string last = read_all(file.get()).value_or("");
    if (const std::string stamp = stamp_of(host, outcome.kernel); last.starts_with(stamp)) {
        outcome.shortfall = last.substr(stamp.size());
        const bool is_recent = std::chrono::system_clock::now() - host.files->info(record).changed < 1h;
        if (outcome.shortfall.empty() || is_recent) return outcome;
    }
    try {
        outcome = {replace(host, outcome.kernel)};
    } catch (const Error& error) {
        outcome.shortfall = fmt::format("microvm: the guest kernel {} could not be refreshed: {}",
                                        outcome.kernel.release, error.what());
    }
    // Without it the next run only looks again.
    if (ftruncate(file.get(), 0) == 0 && lseek(file.get(), 0, SEEK_SET) == 0)
        try_write_all(file.get(), stamp_of(host, outcome.kernel) + outcome.shortfall);
    return outcome;
}

}  // namespace agentbox::kernel
