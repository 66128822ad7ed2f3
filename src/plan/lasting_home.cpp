// An agent runs whatever it finds in its HOME: hooks, tool servers, shell start-up files, instructions. No
// list of those stays complete, so under agent.home_per_project no two projects share any of it.

#include "plan/lasting_home.hpp"

#include <fmt/format.h>

#include "plan/resolve.hpp"
#include "sys/sha256.hpp"

namespace agentbox {
namespace {

constexpr size_t longest_label = 40;
constexpr size_t hash_digits = 32;

/// By the folder's own path, since git's pointers are the project's to write. By its birth too, so that
/// another project that is later cloned to that path inherits nothing.
std::string name_for_workspace(const Policy& policy, const Host& host) {
    const std::string& written = policy.workspace.path;
    const Path base = host.current_folder.value_or(Path());
    const Resolved folder =
        resolve(*host.files, written.starts_with('~') ? host.expand(written, base).str() : written, base);
    const FileTime birth =
        folder.exists() ? host.files->birth_time(folder.path).value_or(FileTime()) : FileTime();
    const std::string hash = sha256(fmt::format("{} {}", birth.time_since_epoch().count(), folder.path));
    return fmt::format("{}-{}", folder.path.name().substr(0, longest_label), hash.substr(0, hash_digits));
}

}  // namespace

Path lasting_home(const Policy& policy, const Host& host) {
    const std::string& name = policy.filesystem.home;
    const Path home = policy.agent.home_per_project
                          ? host.own.data / "project-homes" / name / name_for_workspace(policy, host)
                          : host.own.data / "homes" / name;
    return resolve(*host.files, home.str()).path;
}

}  // namespace agentbox
