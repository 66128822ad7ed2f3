#include "image/kernel_prepare.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include "image/kernel_source.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::kernel {
namespace {

/// Runs one of apt's programs in `folder`, with its stdout on `output`. Gives whether it succeeded.
bool run_apt(std::vector<std::string> words, const Path& folder, int output) {
    // Its messages are read below, so they must not be translated.
    words.insert(words.begin(), {"env", "LC_ALL=C"});
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child = 0;
    const int error = posix_spawn(&child, "/usr/bin/env", &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw SystemError("run", error, words[2]);

    int status = 0;
    check(retry_on_eintr([&] { return waitpid(child, &status, 0); }), "wait for", words[2]);
    constexpr int not_found = 127;
    if (WIFEXITED(status) && WEXITSTATUS(status) == not_found) {
        fail(
            "this host has no {}; name a kernel instead, as in 'agentbox kernel prepare "
            "/boot/vmlinuz-$(uname -r)'",
            words[2]);
    }
    return status == 0;
}

/// Follows a package such as linux-image-amd64, which holds nothing itself, to the kernel and its modules.
std::vector<std::string> packages_behind(const std::string& package, const Path& folder) {
    const Fd answer = open_at(AT_FDCWD, (folder / "answer").str(), O_RDWR | O_CREAT | O_TRUNC, 0600);
    check(answer.get(), "write to", folder.str());
    const bool went_well = run_apt({"apt-cache", "depends", "--", package}, folder, answer.get());
    const std::string lines = read_file(AT_FDCWD, (folder / "answer").str()).value_or("");
    if (!went_well || !lines.starts_with(package)) {
        fail(
            "apt does not know the package {}; run 'sudo apt-get update', or choose another with --package "
            "(on Ubuntu, linux-image-generic)",
            package);
    }
    std::vector<std::string> packages{package};
    for (const std::string_view line : split(lines, '\n')) {
        const auto words = split(line, ' ');
        if (words.size() != 2 || words[0] != "Depends:") continue;
        const std::string name(words[1]);
        if (name.starts_with("linux-modules-") || name.starts_with("linux-binary-")) packages.push_back(name);
        if (!name.starts_with("linux-image-") || name == package) continue;
        for (std::string& further : packages_behind(name, folder)) packages.push_back(std::move(further));
    }
    return packages;
}

Contents download(const std::string& package, const Path& folder) {
    // apt checks each file against the signed lists. Its own user could not enter our folder.
    std::vector<std::string> words{"apt-get", "-o", "APT::Sandbox::User=", "download", "--"};
    for (std::string& name : packages_behind(package, folder)) {
        if (!contains(words, name)) words.push_back(std::move(name));
    }
    notice(fmt::format("downloading {}", package));
    if (!run_apt(words, folder, STDERR_FILENO))
        fail("apt-get could not download {}; if its lists are old, run 'sudo apt-get update'", package);

    std::vector<Path> files;
    for (const DirEntry& entry : list_directory(open_at(AT_FDCWD, folder.str(), O_RDONLY).get())) {
        if (entry.name.ends_with(".deb")) files.push_back(folder / entry.name);
    }
    return read_sources(files);
}

}  // namespace

Outcome prepare(const Request& request) {
    if (request.sources.empty() && request.package.empty() && !request.replaces) {
        try {
            if (auto present = open_prepared(request.folder)) return {std::move(*present), false};
        } catch (const Error&) {
            notice(fmt::format("the kernel in {} cannot be used, and will be replaced", request.folder));
        }
    }
    check_destination(request.folder);
    const Contents contents = request.sources.empty()
                                  ? download(request.package.empty() ? default_package : request.package,
                                             Staging(request.folder, request.is_shared).path)
                                  : read_sources(request.sources);
    return {install(contents, request.folder, request.is_shared), true};
}

std::vector<Listed> list(const Host& host) {
    std::vector<Listed> kernels;
    for (Listed entry : {Listed{"user", user_folder(host)}, Listed{"system", system_folder()}}) {
        try {
            const auto prepared = open_prepared(entry.folder);
            if (!prepared) continue;
            entry.release = prepared->release;
        } catch (const Error& error) {
            entry.error = error.what();
        }
        kernels.push_back(std::move(entry));
    }
    return kernels;
}

}  // namespace agentbox::kernel
