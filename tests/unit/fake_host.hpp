#pragma once

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "policy/layers.hpp"

namespace agentbox::testing {

/// Profiles from memory: a key with a slash is a file, any other an installed name.
struct FakeProfiles final : ProfileStore {
    std::map<std::string, std::string> installed() const override {
        std::map<std::string, std::string> names;
        for (const auto& file : files) {
            if (file.first.find('/') == std::string::npos) names[file.first] = file.first;
        }
        return names;
    }
    std::string read(const std::string& path) const override {
        if (!files.contains(path)) fail("cannot read {}", path);
        return files.at(path);
    }

    std::map<std::string, std::string> files;
};

/// `high`, with each KEY=VALUE laid over it.
inline Policy policy_with(const std::vector<std::string>& assignments, const std::string& profile = "high") {
    std::vector<PlacedSetting> flags;
    flags.reserve(assignments.size());
    for (const std::string& assignment : assignments)
        flags.push_back({setting_from_assignment(assignment), {"--set"}});
    return build_policy(FakeProfiles(), {profile}, flags);
}

/// A small machine in memory, with the caller in /home/u/project.
struct FakeHost final : FileView {
    FakeHost() {
        host.files = this;
        host.caller = {1000, 1000};
        host.home = Path("/home/u");
        host.current_folder = Path("/home/u/project");
        host.own = {host.home / ".config/agentbox", host.home / ".local/state/agentbox",
                    host.home / ".local/share/agentbox", Path("/run/user/1000/agentbox")};
        host.cpus = {1, 2, 3, 4, 5, 0};
        host.landlock_abi = 9;
        for (const char* path : {"/usr/bin", "/etc", "/tmp", "/home/u/project"})
            add(path, FileKind::directory);
        add("/bin", FileKind::symlink, "usr/bin");
    }
    FakeHost(const FakeHost&) = delete;

    void add(std::string_view name, FileKind kind = FileKind::file, const std::string& content = "") {
        const Path path(name);
        if (!path.is_root()) add(path.parent().str(), FileKind::directory);
        entries[path] = {kind, content};
    }

    void add_device(std::string_view name, dev_t number, mode_t type = S_IFCHR) {
        add(name, FileKind::other);
        devices[Path(name)] = {.kind = FileKind::other, .mode = 0666, .type = type, .device = number};
    }

    FileInfo info(const Path& path) const override {
        if (devices.contains(path)) return devices.at(path);
        return entries.contains(path) ? FileInfo{entries.at(path).first, host.caller, 0755} : FileInfo();
    }
    std::string link_target(const Path& path) const override { return entries.at(path).second; }
    std::vector<DirEntry> list(const Path& folder) const override {
        std::vector<DirEntry> found;
        for (const auto& [path, entry] : entries) {
            if (!path.is_root() && path.parent() == folder)
                found.push_back({std::string(path.name()), entry.first});
        }
        return found;
    }
    bool is_closed(const Path& /*folder*/) const override { return false; }
    std::optional<std::string> read(const Path& path) const override {
        return info(path).kind == FileKind::file ? std::optional(entries.at(path).second) : std::nullopt;
    }

    Plan plan(const std::vector<std::string>& assignments = {}, const std::string& profile = "high") const {
        return make_plan(policy_with(assignments, profile), host, "id");
    }

    Host host;
    std::map<Path, std::pair<FileKind, std::string>> entries;
    std::map<Path, FileInfo> devices;
};

}  // namespace agentbox::testing
