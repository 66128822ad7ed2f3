#include "ssh/supervisor/hosts.hpp"

#include "core/base/error.hpp"
#include "plan/ssh_places.hpp"
#include "ssh/supervisor/routes.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

constexpr const char* folder_inside = "/agentbox/ssh";
constexpr size_t most_identities = 32;

/// These say how to talk to the host. None names a file, a program or a variable. The lists of algorithms
/// are left out, because an image's ssh would refuse a name that it does not know.
constexpr const char* copied_keywords[] = {
    "hostname",           "port",           "user",        "proxyjump",
    "hostkeyalias",       "connecttimeout", "compression", "serveraliveinterval",
    "serveralivecountmax"};

class HostFinder {
public:
    HostFinder(const SshGrant& grant, const HostTools& tools, Keyring& keyring)
        : grant_(grant), tools_(tools), keyring_(keyring) {}

    GrantedHost find() {
        if (grant_.settings.contains("revokedhostkeys")) {
            fail(
                "--ssh {}: RevokedHostKeys cannot be checked for a sandbox; mark those keys @revoked in "
                "known_hosts instead",
                grant_.text);
        }
        const std::string alias = setting("hostkeyalias");
        host_.target = fmt::format("{}:{}", setting("hostname"), setting("port"));
        host_.known = {alias.empty() ? setting("hostname") : alias, grant_.user};
        // As in ssh, the name without its port counts where the one with it is not listed.
        if (!read_known_hosts(listed_name()) && !read_known_hosts(host_.known.name)) {
            fail(
                "--ssh {}: your known_hosts has no key for {}; connect once from outside with `ssh {}{}`, "
                "and check the fingerprint",
                grant_.text, listed_name(), grant_.port ? fmt::format("-p {} ", *grant_.port) : "",
                grant_.host);
        }
        find_identities();
        return host_;
    }

    /// As known_hosts has it.
    std::string listed_name() const {
        const bool is_bare = grant_.settings.contains("hostkeyalias") || setting("port") == "22";
        return is_bare ? host_.known.name : fmt::format("[{}]:{}", host_.known.name, setting("port"));
    }

private:
    std::string setting(const std::string& keyword) const { return setting_of(grant_, keyword); }

    /// ssh-keygen matches the hashed names and the patterns.
    bool read_known_hosts(const std::string& name) {
        std::string script;
        // Each path is absolute and may hold blanks.
        const std::string files =
            replaced(fmt::format(" {} {}", setting("userknownhostsfile"), setting("globalknownhostsfile")),
                     " /", "\n/");
        for (const std::string_view file : split(files, '\n')) {
            tools_.require_own_file(Path(file));
            script +=
                fmt::format("ssh-keygen -F {} -f {}\n", shell_word(name), shell_word(std::string(file)));
        }
        const std::string output = replaced(tools_.run(script + "true").value_or(""), "\t", " ");
        KnownHost& known = host_.known;
        for (const std::string_view line : split(output, '\n')) {
            const std::vector<std::string_view> words = split(line, ' ');
            if (words.size() < 3 || words[0].starts_with('#')) continue;
            const size_t type = words[0].starts_with('@') ? 2 : 1;
            const auto key = key_in_line(line.substr(words[type].data() - line.data()));
            if (key && type == 1) known.keys.push_back(*key);
            if (key && words[0] == "@cert-authority") known.authorities.push_back(*key);
            if (key && words[0] == "@revoked") known.revoked.push_back(*key);
        }
        return !known.keys.empty() || !known.authorities.empty();
    }

    std::string agent() const {
        const std::string chosen = setting("identityagent");
        if (chosen.empty() || chosen == "SSH_AUTH_SOCK") return tools_.host().variable("SSH_AUTH_SOCK");
        return chosen.starts_with('$') ? tools_.host().variable(chosen.substr(1)) : chosen;
    }

    /// ssh goes by the account's home, and not by $HOME. Only the host's own programs can ask LDAP for that.
    std::string account_home() const {
        const std::string found = tools_.run("getent passwd \"$(id -u)\" | cut -d: -f6").value_or("");
        return trim(found).empty() ? tools_.host().home.str() : std::string(trim(found));
    }

    std::vector<Path> files_of(const std::string& keyword, const std::string& home) const {
        const std::pair<const char*, std::string> tokens[] = {
            {"%d", home},        {"%h", setting("hostname")}, {"%r", setting("user")},
            {"%n", grant_.host}, {"%p", setting("port")},     {"%u", tools_.host().user_name}};
        std::vector<Path> files;
        for (auto [each, end] = grant_.settings.equal_range(keyword); each != end; ++each) {
            std::string name = each->second.starts_with("~/") ? "%d" + each->second.substr(1) : each->second;
            for (const auto& [token, value] : tokens) name = replaced(name, token, value);
            if (name.starts_with('/')) files.emplace_back(name);
        }
        return files;
    }

    /// The keys that the caller's ssh would offer, in its order.
    void find_identities() {
        const std::string home = account_home();
        std::vector<Path> certificates = files_of("certificatefile", home);
        std::vector<Identity> from_files;
        std::optional<Path> locked;
        for (const Path& file : files_of("identityfile", home)) {
            if (const auto identity = keyring_.unlock(file, agent())) {
                from_files.push_back(*identity);
                certificates.emplace_back(file.str() + "-cert.pub");
            } else if (!locked && real_path(file)) {
                locked = file;
            }
        }
        for (const Path& file : certificates) {
            const auto key = keyring_.public_key_in(file);
            if (const auto identity = key ? keyring_.find(*key, agent()) : std::nullopt) add(*identity);
        }
        // On a host such as GitHub the first key that fits decides whose account it is.
        const auto is_held = [&](const Identity& identity) {
            return any_of(keyring_.held_by(agent()),
                          [&](const Identity& held) { return held.key == identity.key; });
        };
        for (const Identity& identity : from_files) {
            if (is_held(identity)) add(identity);
        }
        if (setting("identitiesonly") != "yes") {
            for (const Identity& identity : keyring_.held_by(agent())) add(identity);
        }
        for (const Identity& identity : from_files) add(identity);

        if (!host_.identities.empty()) return;
        fail("--ssh {}: {}", grant_.text,
             locked ? advice_to_add(*locked)
                    : "you have no ssh key for it; add one to your agent with `ssh-add FILE`");
    }

    void add(const Identity& identity) {
        std::vector<std::string>& keys = host_.known.identities;
        if (keys.size() == most_identities || contains(keys, identity.key)) return;
        keys.push_back(identity.key);
        host_.identities.push_back(identity);
    }

    const SshGrant& grant_;
    const HostTools& tools_;
    Keyring& keyring_;
    GrantedHost host_;
};

std::string known_hosts_lines(const KnownHost& host, const std::string& name) {
    std::string lines;
    for (const std::string& key : host.keys) lines += fmt::format("{} {}", name, line_for_key(key));
    for (const std::string& key : host.authorities)
        lines += fmt::format("@cert-authority {} {}", name, line_for_key(key));
    for (const std::string& key : host.revoked)
        lines += fmt::format("@revoked {} {}", name, line_for_key(key));
    return lines;
}

}  // namespace

std::vector<GrantedHost> provide_hosts(const std::vector<SshGrant>& grants, const HostTools& tools,
                                       Keyring& keyring, PlanAdditions& additions) {
    std::vector<GrantedHost> hosts;
    if (grants.empty()) return hosts;
    const Path known_hosts = Path(folder_inside) / "known_hosts";
    std::string config;
    size_t key_files = 0;
    for (const SshGrant& grant : grants) {
        HostFinder finder(grant, tools, keyring);
        const KnownHost& host = hosts.emplace_back(finder.find()).known;
        additions.files[known_hosts] += known_hosts_lines(host, finder.listed_name());
        config += fmt::format("Host {}\n  IdentitiesOnly yes\n  UpdateHostKeys no\n  UserKnownHostsFile {}\n",
                              grant.host, known_hosts);
        for (const char* keyword : copied_keywords) {
            const std::string value = setting_of(grant, keyword);
            if (!value.empty()) config += fmt::format("  {} {}\n", keyword, value);
        }
        for (const std::string& key : host.identities) {
            const Path file = Path(folder_inside) / fmt::format("key{}.pub", ++key_files);
            additions.files[file] = line_for_key(key);
            config += fmt::format("  IdentityFile {}\n", file);
        }
    }
    config += fmt::format("Host *\n  Include {}\n", inside::hosts_ssh_config);
    additions.files[Path("/etc/ssh/ssh_config")] = config;
    return hosts;
}

}  // namespace agentbox::ssh
