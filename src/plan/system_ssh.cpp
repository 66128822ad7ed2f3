// The ssh client's system configuration. ssh refuses an included file that belongs to neither root nor its
// user, and root's files appear as nobody's. So every one is a copy, which belongs to the sandbox's user.

#include <set>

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
        if (!draft_.plan.has_namespaces())
            return copy_system_file(draft_, path, [this](std::string_view text) { return rewritten(text); });
        if (const auto text = read_public_file(draft_, resolve(draft_.files, path.str())))
            draft_.add_file(place_of(path), rewritten(*text));
    }

private:
    /// No copy can be made among the system folders.
    Path place_of(const Path& path) const {
        if (Path(ssh_folder).contains(path) || !draft_.plan.has_namespaces()) return path;
        return path.rebased(Path(), Path(ssh_folder) / "included");
    }

    std::string rewritten(std::string_view text) {
        std::string copy;
        while (!text.empty()) {
            const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
            text.remove_prefix(line.size());
            const std::string_view setting = trim(line);
            const std::string keyword = lower_case(setting.substr(0, setting.find_first_of(" \t=")));
            const std::string_view value = setting.substr(keyword.size());
            if (keyword == "include") {
                copy += include(line, value);
            } else if (!is_free_text(keyword) || !may_hold_credential(setting)) {
                copy += line;
            }
        }
        return copy;
    }

    bool is_free_text(std::string_view keyword) const {
        // Without mounts the file is shown whole or not at all, and its stock comments speak of passwords.
        return keyword == "setenv" || (keyword.ends_with("command") && keyword != "permitlocalcommand") ||
               (keyword.starts_with('#') && draft_.plan.has_namespaces());
    }

    std::string include(std::string_view line, std::string_view patterns) {
        std::string moved = "Include";
        const std::string words = replaced(replaced(replaced(patterns, "\t", " "), "=", " "), "\"", "");
        for (const std::string_view word : split(words, ' ')) {
            if (word.starts_with('#')) break;
            const Path pattern = Path(ssh_folder) / word;
            moved += fmt::format(" {}", place_of(pattern));
            const Resolved folder = resolve(draft_.files, pattern.parent().str());
            if (!folder.is_folder()) continue;
            for (const DirEntry& entry : draft_.files.list(folder.path)) {
                if (name_matches(pattern.name(), entry.name)) copy(pattern.parent() / entry.name);
            }
            if (!draft_.plan.has_namespaces())
                draft_.plan.landlock.rules.push_back(
                    {.path = folder.path, .kind = PathRule::Kind::list, .optional = true});
        }
        return draft_.plan.has_namespaces() ? moved + '\n' : std::string(line);
    }

    Draft& draft_;
    std::set<Path> seen_;
};

}  // namespace

void show_ssh_configuration(Draft& draft) {
    SshCopier(draft).copy(Path(ssh_folder) / "ssh_config");
    copy_system_file(draft, Path(ssh_folder) / "ssh_known_hosts");
}

}  // namespace agentbox
