#include "plan/plan.hpp"

#include <unordered_map>

#include "core/base/error.hpp"
#include "plan/agent.hpp"
#include "plan/draft.hpp"

namespace agentbox {
namespace {

constexpr size_t usual_mounts = 80;
constexpr size_t usual_paths = 256;

/// Planning asks about the same few folders again and again. One answer each is faster, and consistent.
class RememberedFiles final : public FileView {
public:
    explicit RememberedFiles(const FileView& files) : files_(files), known_(usual_paths) {}

    FileInfo info(const Path& path) const override {
        const auto [known, is_new] = known_.try_emplace(path.str());
        if (is_new) known->second = files_.info(path);
        return known->second;
    }
    std::optional<FileTime> birth_time(const Path& path) const override { return files_.birth_time(path); }
    std::string link_target(const Path& path) const override { return files_.link_target(path); }
    std::vector<DirEntry> list(const Path& folder) const override { return files_.list(folder); }
    bool is_closed(const Path& folder) const override { return files_.is_closed(folder); }
    std::optional<std::string> read(const Path& path) const override { return files_.read(path); }
    std::optional<std::string> read_start(const Path& path) const override { return files_.read_start(path); }
    std::optional<std::string> read_large(const Path& path) const override { return files_.read_large(path); }

private:
    const FileView& files_;
    mutable std::unordered_map<std::string, FileInfo> known_;
};

void require_boundaries(const Policy& policy, const Host& host) {
    // ABI 1 forbids every rename across folders, which breaks ordinary work.
    if (host.landlock_abi < 2) {
        fail(
            "this kernel offers no Landlock of ABI 2 or later; use Linux 5.19 or later, with 'landlock' "
            "in the lsm= boot parameter");
    }
    if (!policy.security.apparmor_profile.empty() && !policy.security.selinux_label.empty()) {
        fail("security.apparmor_profile and security.selinux_label exclude each other; keep one");
    }
}

void add_additions(Draft& draft, const PlanAdditions& additions) {
    for (const auto& [path, content] : additions.files) draft.add_file(path, content);
    for (const auto& [name, file] : additions.home_links) {
        // A tool may write to its settings. In a lasting HOME a copy would outlive the run.
        if (draft.policy.filesystem.home.empty()) {
            draft.add_file(draft.home_inside / name, additions.files.at(file)).access.write = true;
        } else {
            draft.link(draft.home_inside / name, file);
        }
    }
    for (const Path& path : additions.secret_files)
        draft.hidden.push_back(resolve(draft.files, path.str()).path);
    draft.plan.listeners = additions.listeners;
    draft.plan.needs_socket_source = additions.needs_socket_source;
}

}  // namespace

Plan make_plan(const IsolationPlanner& isolation, const Policy& policy, const Host& host,
               const std::string& id, const PlanAdditions& additions) {
    require_boundaries(policy, host);
    const RememberedFiles files(*host.files);
    Host remembering = host;
    remembering.files = &files;
    Draft draft{policy, remembering, files, *host.files, SensitivePaths(host, files)};
    draft.plan.mounts.reserve(usual_mounts);
    draft.plan.id = id;
    draft.plan.isolation = name_of(policy.isolation);
    draft.plan.abilities = isolation.abilities();
    draft.plan.security = policy.security;
    draft.plan.degraded = additions.degraded;

    plan_identity(draft);
    choose_workspace(draft);
    find_repository(draft);

    // What is there. Of two mounts at one place, the later wins.
    plan_system(draft);
    plan_etc(draft);
    plan_toolchains(draft);
    plan_devices(draft);
    add_additions(draft, additions);
    plan_certificates(draft, additions);
    plan_nesting(draft);
    plan_workspace(draft);
    plan_repository(draft);
    plan_grants(draft);

    // What is taken away again.
    find_hidden(draft);
    plan_agent(draft);
    plan_git_settings(draft);
    settle_mounts(draft);
    find_protections(draft);
    find_git_credentials(draft);
    plan_covers(draft);
    plan_hard_links(draft);
    if (draft.record) draft.record->save(draft.plan);

    plan_landlock(draft);
    plan_limits(draft);
    plan_seccomp(draft);
    plan_environment(draft, additions);
    plan_commands(draft);
    isolation.finish_plan(draft, additions);

    if (policy.strict && !draft.plan.degraded.empty()) {
        fail("--strict refuses a degraded sandbox: {}. See 'agentbox doctor', or drop --strict",
             fmt::join(draft.plan.degraded, "; "));
    }
    return std::move(draft.plan);
}

}  // namespace agentbox
