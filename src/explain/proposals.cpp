#include "explain/proposals.hpp"

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "policy/net_rule.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// Folders that gather the files of many unrelated programs.
constexpr std::string_view shared_folders[] = {"/etc",     "/opt",       "/srv", "/mnt",     "/media",
                                               "/run",     "/usr",       "/var", "/var/lib", "/var/cache",
                                               "/var/log", "/usr/local", "/sys"};
constexpr std::string_view shared_under_home[] = {".config", ".cache", ".local", ".local/share",
                                                  ".local/state"};

/// One that needs a grant of its own, such as a cloud's metadata service, is for the user to think of.
bool names_reserved_address(const std::string& text) try {
    const auto address = NetworkRule::parse(text).hosts.host.address();
    return address && !address->is_loopback() && reserved_range_of(*address);
} catch (const Error&) {
    return true;
}

}  // namespace

std::optional<GrantedPaths> GrantedPaths::of(const FlagUse& flag) {
    if (flag.name != "--ro" && flag.name != "--rw") return std::nullopt;
    const size_t colon = flag.argument.rfind(":/");
    const Path source(flag.argument.substr(0, colon));
    return GrantedPaths{source, colon == std::string::npos ? source : Path(flag.argument.substr(colon + 1))};
}

bool GrantedPaths::covers(const GrantedPaths& other) const {
    return source.contains(other.source) && other.source.rebased(source, destination) == other.destination;
}

Proposer::Proposer(const Host& host, Path workspace)
    : host_(host), sensitive_(host), kept_keys_(host), workspace_(std::move(workspace)) {}

bool Proposer::is_harmless(const Path& path) const {
    const Path real = resolve(*host_.files, path.str()).path;
    return !sensitive_.objection(real) && !sensitive_.key_store_within(real) &&
           !sensitive_.is_own_state(real) && !kept_keys_.objection(path) &&
           !resolve(*host_.files, host_.own.config.str()).path.contains(real);
}

/// A grant masks none of them.
std::optional<std::string> Proposer::secret_file_in(const Path& folder) const {
    for (const DirEntry& entry : host_.files->list(resolve(*host_.files, folder.str()).path)) {
        if (entry.kind != FileKind::directory && is_secret_file_name(entry.name)) return entry.name;
    }
    return std::nullopt;
}

std::optional<Proposal> Proposer::wish_of(const Denial& denial) const {
    const auto flag = FlagUse::parse(denial.hint);
    // The sandbox chooses these names. One that cannot be shown as it is cannot be approved as it is.
    if (!flag || printable(flag->argument) != flag->argument ||
        flag->argument.find("\uFFFD") != std::string::npos)
        return std::nullopt;
    if (const auto paths = GrantedPaths::of(*flag)) {
        if (!is_harmless(paths->source) || flag->argument.find(":~/") != std::string::npos)
            return std::nullopt;
        std::string reason =
            fmt::format("it {} {}", flag->name == "--rw" ? "writes" : "reads", denial.target);
        // First, since a long name could push it out of sight.
        if (const auto secret = secret_file_in(paths->source))
            reason = fmt::format("this would show the secret file {} too; {}", *secret, reason);
        return Proposal{*flag, reason};
    }
    if (flag->name == "--workspace-mode") return Proposal{*flag, fmt::format("it needs {}", denial.target)};
    if (flag->name == "--allow-command") return Proposal{*flag, fmt::format("it runs {}", denial.target)};
    if (flag->name == "--host-port" ||
        (flag->name == "--allow-net" && !names_reserved_address(flag->argument)))
        return Proposal{*flag, fmt::format("it connects to {}", denial.target)};
    return std::nullopt;
}

bool Proposer::may_stand_for_its_files(const Path& folder) const {
    const Resolved found = resolve(*host_.files, folder.str());
    const bool is_shared =
        (found.info.mode & S_ISVTX) != 0 || contains(shared_folders, found.path.str()) ||
        any_of(shared_under_home, [&](std::string_view name) { return host_.home / name == folder; });
    return !is_shared && !secret_file_in(folder) && !found.path.contains(workspace_) && is_harmless(folder);
}

/// Two files make their folder worth asking for, and three make one that is further up.
std::optional<Proposal> Proposer::folder_for(const Proposal& wish) const {
    constexpr int highest_climb = 3;
    std::optional<GrantedPaths> folder = GrantedPaths::of(wish.flag);
    for (int climbed = 1; folder && climbed <= highest_climb; ++climbed) {
        if (folder->source.name() != folder->destination.name()) break;
        folder = {folder->source.parent(), folder->destination.parent()};
        if (folder->destination.is_root() || !may_stand_for_its_files(folder->source)) break;
        const size_t covered = std::ranges::count_if(earlier_, [&](const FlagUse& other) {
            return other.name == wish.flag.name && folder->covers(*GrantedPaths::of(other));
        });
        if (covered < (climbed == 1 ? 2 : 3)) continue;
        const bool is_moved = folder->source != folder->destination;
        return Proposal{{wish.flag.name, is_moved ? fmt::format("{}:{}", folder->source, folder->destination)
                                                  : folder->source.str()},
                        fmt::format("{}, and more in this folder", wish.reason)};
    }
    return std::nullopt;
}

std::vector<Proposal> Proposer::propose(const std::vector<Denial>& denials) {
    std::vector<Proposal> wishes;
    for (const Denial& denial : denials) {
        auto wish = wish_of(denial);
        if (!wish || any_of(wishes, [&](const Proposal& other) { return other.flag == wish->flag; }))
            continue;
        if (!contains(earlier_, wish->flag)) earlier_.push_back(wish->flag);
        wishes.push_back(std::move(*wish));
    }
    std::vector<Proposal> proposals;
    for (Proposal& wish : wishes) {
        auto folder = folder_for(wish);
        if (!folder) {
            proposals.push_back(std::move(wish));
            continue;
        }
        auto same = std::ranges::find(proposals, folder->flag, &Proposal::flag);
        if (same == proposals.end()) same = proposals.insert(same, std::move(*folder));
        same->narrower.push_back(std::move(wish));
    }
    return proposals;
}

}  // namespace agentbox
