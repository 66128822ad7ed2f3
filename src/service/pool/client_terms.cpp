#include "service/pool/client_terms.hpp"

#include "plan/resolve.hpp"
#include "service/command/terms.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

constexpr std::string_view workspace_key = "workspace.path";

uint64_t amount_of(uint64_t count) {
    return count;
}
uint64_t amount_of(Bytes bytes) {
    return bytes.count;
}
uint64_t amount_of(Cpus cpus) {
    return cpus.thousandths;
}
uint64_t amount_of(Duration time) {
    return time.count();
}

/// Calls `visit` with the key and both values of each limit that is fixed once a sandbox stands.
void for_each_built_in_limit(Policy& ours, const Policy& theirs, const auto& visit) {
    visit("limits.memory", ours.limits.memory, theirs.limits.memory);
    visit("limits.pids", ours.limits.pids, theirs.limits.pids);
    visit("limits.cpus", ours.limits.cpus, theirs.limits.cpus);
    visit("limits.cpu_time", ours.limits.cpu_time, theirs.limits.cpu_time);
    visit("limits.disk", ours.limits.disk, theirs.limits.disk);
    visit("limits.open_files", ours.limits.open_files, theirs.limits.open_files);
    visit("limits.file_size", ours.limits.file_size, theirs.limits.file_size);
    visit("limits.io_rate", ours.limits.io_rate, theirs.limits.io_rate);
}

}  // namespace

void require_pools_workspace(const control::Exec& request, const WorkspacePlan& workspace, const Host& host) {
    const Path& top = workspace.host_path;
    const std::optional<Path>& here = request.callers_folder;
    bool is_meant = workspace.mode == WorkspaceMode::empty || (here && top.contains(*here));
    for (const auto& [setting, origin] : request.settings) {
        const auto* written = std::get_if<std::string>(&setting.value);
        if (setting.key != workspace_key) continue;
        if (written == nullptr ||
            resolve(*host.files, host.expand(*written, here.value_or(Path())).str()).path != top) {
            fail("{} conflicts with the pool's workspace {}; drop it, or give it to 'agentbox pool start'",
                 origin.place, top);
        }
        is_meant = true;
    }
    if (is_meant) return;
    fail(
        "the pool's workspace is {0}, and the current folder is not in it; start a pool here, or to work "
        "there add --workspace {0}",
        top);
}

bool adopt_clients_terms(control::Exec request, Policy& policy) {
    bool has_lowered = false;
    std::vector<PlacedSetting> others;
    for (const PlacedSetting& given : request.settings) {
        bool is_settled = given.setting.key == workspace_key;
        Policy wanted;
        const auto lower = [&](std::string_view key, auto& ours, const auto& theirs) {
            if (given.setting.key != key) return;
            apply_setting(wanted, given.setting, given.origin);
            if (ours && (!theirs || amount_of(*theirs) > amount_of(*ours))) {
                fail("{} conflicts with the pool's {}; lower it, or give it to 'agentbox pool start'",
                     given.origin.place, key);
            }
            has_lowered |= ours != theirs;
            ours = theirs;
            policy.origins[given.setting.key] = given.origin.place;
            is_settled = true;
        };
        for_each_built_in_limit(policy, wanted, lower);
        if (!is_settled) others.push_back(given);
    }
    request.settings = std::move(others);
    adopt_clients_settings(request, policy);
    return has_lowered;
}

}  // namespace agentbox::service
