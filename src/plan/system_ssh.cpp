// The ssh client's system configuration. ssh refuses an included file that belongs to neither root nor its
// user, and root's files appear as nobody's. So every one is a copy, which belongs to the sandbox's user.

#include <set>

#include "plan/ssh_places.hpp"
#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr const char* ssh_folder = "/etc/ssh";
constexpr size_t most_files = 64;

class SshCopier {
public:
    explicit SshCopier(Draft& draft) : draft_(draft) {}

    void copy(const Path& path) {
        if (seen_.size() >= most_files || !seen_.insert(path).second) return;
        if (const auto text = read_public_file(draft_, resolve(draft_.files, path.str())))
            draft_.add_file(place_of(path), rewritten(*text));
    }

private:
    /// No copy can be made among the system folders.
    Path place_of(const Path& path) const {
        if (path == Path(ssh_folder) / "ssh_config" && !draft_.policy.ssh.hosts.empty())
            return Path(inside::hosts_ssh_config);
        if (Path(ssh_folder).contains(path)) return path;
        return path.rebased(Path(), Path(ssh_folder) / "included");
    }

    /// Comments, commands and variables are free text, in which no filter could find every secret.
    std::string rewritten(std::string_view text) {
        std::string copy;
        for (const std::string_view line : split(text, '\n')) {
            const std::string_view setting = trim(line.substr(0, line.find('#')));
            const std::string_view first = setting.substr(0, setting.find_first_of(" \t="));
            const std::string keyword = replaced(lower_case(first), "\"", "");
            const std::string_view value = setting.substr(first.size());
            if (keyword == "include") {
                copy += include(value);
            } else if (keyword == "match" && lower_case(value).find("exec") != std::string::npos) {
                copy += "Match !all\n";  // or its settings would join the block above
            } else if (!keyword.empty() && keyword != "setenv" && !keyword.ends_with("command")) {
                copy += fmt::format("{}\n", setting);
            }
        }
        return copy;
    }

    std::string include(std::string_view patterns) {
        std::string moved = "Include";
        const std::string words = replaced(replaced(replaced(patterns, "\t", " "), "=", " "), "\"", "");
        for (const std::string_view word : split(words, ' ')) {
            const Path pattern = Path(ssh_folder) / word;
            moved += fmt::format(" {}", place_of(pattern));
            const Resolved folder = resolve(draft_.files, pattern.parent().str());
            if (!folder.is_folder()) continue;
            for (const DirEntry& entry : draft_.files.list(folder.path)) {
                if (name_matches(pattern.name(), entry.name)) copy(pattern.parent() / entry.name);
            }
        }
        return moved + '\n';
    }

    Draft& draft_;
    std::set<Path> seen_;
};

}  // namespace

void show_ssh_configuration(Draft& draft) {
    // Without mounts there is no place for a copy, and no network for ssh.
    if (!draft.plan.abilities.has_namespaces) return;
    SshCopier(draft).copy(Path(ssh_folder) / "ssh_config");
    copy_system_file(draft, Path(ssh_folder) / "ssh_known_hosts");
}

}  // namespace agentbox
