#include "image/kernel_apt.hpp"

#include <cctype>

#include "core/base/error.hpp"
#include "image/child.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::kernel {
namespace {

constexpr std::string_view image_prefix = "linux-image-";

image::Child::Launch launch_of(const Host& host, std::vector<std::string> words) {
    const auto program = image::find_on_path(host, words.front());
    if (!program) {
        fail(
            "this host has no {}; name a kernel instead, as in 'agentbox kernel prepare "
            "/boot/vmlinuz-$(uname -r)'",
            words.front());
    }
    words.front() = program->str();
    image::Child::Launch launch{
        std::move(words), host.environment, Path(), {-1, STDERR_FILENO, STDERR_FILENO}};
    launch.environment["LC_ALL"] = "C";  // its messages are read, so they must not be translated
    return launch;
}

void add_packages(const Host& host, const std::string& package, std::vector<std::string>& packages) {
    const auto lines = image::output_of(launch_of(host, {"apt-cache", "depends", "--", package}));
    if (!lines || !lines->starts_with(package)) {
        fail(
            "apt does not know the package {}; run 'sudo apt-get update', or choose another with --package "
            "(on Ubuntu, linux-image-generic)",
            package);
    }
    packages.push_back(package);
    for (const std::string_view line : split(*lines, '\n')) {
        const auto words = split(line, ' ');
        if (words.size() != 2 || words[0] != "Depends:" || contains(packages, words[1])) continue;
        const std::string name(words[1]);
        if (name.starts_with("linux-modules-") || name.starts_with("linux-binary-")) packages.push_back(name);
        if (name.starts_with(image_prefix)) add_packages(host, name, packages);
    }
}

}  // namespace

Candidate find_candidate(const Host& host, const std::string& package) {
    Candidate candidate;
    add_packages(host, package, candidate.packages);
    std::string deepest = package;
    for (const std::string& name : candidate.packages) {
        if (!name.starts_with(image_prefix)) continue;
        deepest = name;
        if (std::isdigit(static_cast<unsigned char>(name[image_prefix.size()])) != 0)
            candidate.release = name.substr(image_prefix.size());
    }
    const std::string record =
        image::output_of(launch_of(host, {"apt-cache", "show", "--no-all-versions", "--", deepest}))
            .value_or("");
    for (const std::string_view line : split(record, '\n')) {
        const auto words = split(line, ' ');
        if (words.size() == 2 && line.starts_with("Version:")) candidate.version = words[1];
    }
    return candidate;
}

std::vector<Path> download(const Host& host, const Candidate& candidate, const Path& folder) {
    // apt's own user could not enter our folder.
    std::vector<std::string> words{"apt-get", "-o", "APT::Sandbox::User=", "download", "--"};
    words.insert(words.end(), candidate.packages.begin(), candidate.packages.end());
    image::Child::Launch launch = launch_of(host, std::move(words));
    launch.folder = folder;
    const std::string& package = candidate.packages.front();
    notice(fmt::format("downloading {}", package));
    if (!image::Child(launch).succeeded())
        fail("apt-get could not download {}; if its lists are old, run 'sudo apt-get update'", package);

    std::vector<Path> files;
    for (const DirEntry& entry : list_directory(open_at(AT_FDCWD, folder.str(), O_RDONLY).get())) {
        if (entry.name.ends_with(".deb")) files.push_back(folder / entry.name);
    }
    return files;
}

}  // namespace agentbox::kernel
