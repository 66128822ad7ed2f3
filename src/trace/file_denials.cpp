#include "trace/file_denials.hpp"

#include "plan/root.hpp"
#include "sys/event_loop.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Each costs a few plans.
constexpr size_t most_file_denials = 200;
/// A workspace can hold chains of symlinks that make each look-up slow.
constexpr std::chrono::seconds most_time(20);

// What libraries and common tools look for at every start, and do without.
// clang-format off
constexpr std::string_view optional_in_system[] = {
    // libc, the loader and the security modules
    "/etc/ld.so.*", "/etc/locale.*", "/etc/default/locale", "/etc/timezone", "/etc/host.conf", "/etc/gai.conf",
    "/etc/resolv.conf", "/etc/machine-id", "/etc/login.defs", "/etc/selinux*", "/etc/*[-_]release",
    "/etc/debian_version", "/run/nscd*", "/run/systemd/*", "/var/run*", "/var/lib/sss*", "/sys", "/sys/*",
    // Shells, terminals and editors
    "/etc/profile*", "/etc/bash*", "/etc/zsh*", "/etc/inputrc", "/etc/terminfo*", "/etc/vim*", "/etc/magic*",
    // Languages and their tools
    "/etc/python*", "/etc/perl*", "/etc/pip.conf", "/etc/xdg*", "/etc/npmrc", "/etc/gemrc", "/etc/gitattributes",
    "/etc/wgetrc", "/etc/papersize", "/var/cache/fontconfig*", "/opt", "/tmp/hsperfdata_*",
    // Cryptography
    "/etc/gnutls*", "/etc/gcrypt*", "/etc/pkcs11*", "/etc/krb5.conf", "/etc/gss*", "/etc/ldap*"};
constexpr std::string_view optional_in_home[] = {
    ".bash*", ".profile", ".zsh*", ".inputrc", ".terminfo*", ".vim*", ".*_history", ".gitconfig", ".config/git*",
    ".curlrc", ".config/curlrc", ".wgetrc", ".wget-hsts", ".netrc", ".npmrc", ".npm", ".npm/*", ".node_*",
    ".pip*", ".config/pip*", ".cache", ".cache/*", ".config", ".local", ".local/lib*", ".local/share"};
// Tools look for these in each folder above the project.
constexpr std::string_view optional_above_workspace[] = {
    ".git*", "HEAD", ".hg", ".editorconfig", ".tool-versions", ".*-version", "package.json", "node_modules*",
    "pyvenv.cfg", "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "*pytest.ini", "conftest.py",
    "Cargo.toml", ".cargo*", "rust-toolchain*", "go.mod", "go.work"};
// clang-format on

/// A miss, with the file that it would have meant on the host.
struct Candidate {
    Path host_name;  ///< what a grant must cover
    Path target;
    Path inside;
    Use use;
    uint64_t count;
    bool is_in_root = false;  ///< a write to --rootfs or --image, which nothing should grant
};

class Sifter {
public:
    Sifter(const TraceLog& log, const Plan& plan, const Host& host)
        : plan_(plan), host_(host), planned_(plan, *host.files) {
        for (const auto& program : log.programs.entries()) {
            for (const std::string& argument : program.key.second) command_lines_ += argument + ' ';
        }
        for (const std::string_view variable : plan.environment) {
            if (variable.starts_with("HOME=")) home_inside_ = Path(variable.substr(variable.find('=') + 1));
        }
    }

    std::optional<Candidate> sift(const Miss& miss, uint64_t count) const {
        const Path target = meaning_on_host(miss);
        if (is_routine(miss, target)) return std::nullopt;
        const Mount* mount = planned_.place_of(miss.inside).mount;
        if (miss.use == Use::write && mount != nullptr && is_part_of_root(*mount))
            return Candidate{target, miss.inside, miss.inside, miss.use, count, true};
        const bool is_there = exists(target);
        if (miss.use == Use::read || miss.wanted == miss.inside) {
            if (!is_there) return std::nullopt;
            return Candidate{target, target, miss.inside, miss.use, count};
        }
        // A name cannot be made where the folder is missing, but on the host it may need no making.
        if (is_there && resolve(planned_, miss.inside.str()).info.kind == FileKind::missing) {
            const bool is_folder = resolve(*host_.files, target.str()).is_folder();
            return Candidate{target, target, miss.inside, is_folder ? Use::read : Use::write, count};
        }
        if (!exists(target.parent())) return std::nullopt;
        return Candidate{target.parent(), target, miss.wanted, Use::write, count};
    }

private:
    bool exists(const Path& path) const { return resolve(*host_.files, path.str()).exists(); }

    /// Two places have another name inside: HOME, and the workspace, whose ".." leads elsewhere.
    Path meaning_on_host(const Miss& miss) const {
        const Place place = planned_.place_of(miss.inside);
        if (home_inside_.contains(miss.inside) && miss.inside != home_inside_ && !place.is_masked())
            return miss.inside.rebased(home_inside_, host_.home);
        if (place.host_path) return *place.host_path;
        const std::string alias = fmt::format("{}/", inside::workspace);
        if (!miss.asked.starts_with(alias) || plan_.workspace.mode == WorkspaceMode::empty)
            return miss.inside;
        return resolve(*host_.files, miss.asked.substr(alias.size()), plan_.workspace.host_path).path;
    }

    bool is_routine(const Miss& miss, const Path& target) const {
        const Path& workspace = plan_.workspace.host_path;
        bool is_optional = matches_any(optional_in_system, target.str()) ||
                           (miss.use == Use::write && target.str().find("/__pycache__") != std::string::npos);
        if (host_.home.contains(target) && !workspace.contains(target))
            is_optional |= matches_any(optional_in_home, target.below(host_.home));
        for (Path up = workspace; !up.is_root() && !workspace.contains(target);) {
            up = up.parent();
            if (up.contains(target)) is_optional |= matches_any(optional_above_workspace, target.below(up));
        }
        // What someone typed is wanted, whatever it is.
        return is_optional &&
               command_lines_.find(fmt::format("/{} ", miss.inside.name())) == std::string::npos;
    }

    const Plan& plan_;
    const Host& host_;
    InsideFiles planned_;
    Path home_inside_;
    std::string command_lines_;
};

/// Whoever walks to a file asks for each folder on the way, and whoever writes one often looks first.
bool is_implied(const Candidate& one, const std::multimap<Path, Use>& all) {
    if (one.use != Use::read) return false;
    const auto [first, last] = all.equal_range(one.target);
    if (std::any_of(first, last, [](const auto& other) { return other.second == Use::write; })) return true;
    // Names that start with the folder's and a slash sort together, from here on.
    const auto below = all.lower_bound(Path(one.target.str() + "/\x01"));
    return below != all.end() && one.target.contains(below->first) && below->first != one.target;
}

}  // namespace

CappedList<Denial> find_file_denials(const TraceLog& log, const Plan& plan, const Host& host,
                                     const Advisor& advisor) {
    const Sifter sifter(log, plan, host);
    const auto deadline = Clock::now() + most_time;
    CappedList<Denial> denials{.omitted = log.misses.omitted()};
    std::vector<Candidate> candidates;
    std::multimap<Path, Use> targets;
    for (const auto& [miss, count] : log.misses.entries()) {
        if (Clock::now() > deadline) {
            ++denials.omitted;
        } else if (auto candidate = sifter.sift(miss, count)) {
            targets.emplace(candidate->target, candidate->use);
            candidates.push_back(std::move(*candidate));
        }
    }

    std::map<std::tuple<Path, Path, Use>, size_t> positions;
    for (const Candidate& one : candidates) {
        if (is_implied(one, targets)) continue;
        if (const auto known = positions.find({one.target, one.inside, one.use}); known != positions.end()) {
            denials.entries[known->second].count += one.count;
        } else if (positions.size() == most_file_denials || Clock::now() > deadline) {
            ++denials.omitted;
        } else {
            positions[{one.target, one.inside, one.use}] = denials.entries.size();
            denials.add(
                {"file", one.target.str(), one.count,
                 one.is_in_root
                     ? "the root is read-only; write to /tmp or HOME, or mount a folder there with --rw"
                     : advisor.for_file(one.host_name, one.inside, one.use).hint()});
        }
    }
    return denials;
}

}  // namespace agentbox
