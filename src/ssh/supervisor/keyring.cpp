#include "ssh/supervisor/keyring.hpp"

#include "core/base/error.hpp"
#include "ssh/shared/certificate.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

/// However we end, the pipe closes, and the agent and its folder go. The agent's socket is named from the
/// folder's descriptor, because the folder's own path may be too long for a socket.
/// The dying agent may remove its socket first, at which rm without -f would leave the folder.
constexpr std::string_view start_agent = R"sh(set -e
cd {}
exec 3<lifeline 4<.
eval "$(ssh-agent -s -a /proc/self/fd/4/agent)"
{{ read -r _ <&3 || kill "$SSH_AGENT_PID" || :; rm -rf "$PWD"; }} >/dev/null &
test -S agent)sh";

/// For ssh-add, which cannot take a long path either.
std::string with_agent(const Path& agent, std::string_view line) {
    return fmt::format("cd {} && SSH_AUTH_SOCK=./{} {}", shell_word(agent.parent().str()),
                       shell_word(std::string(agent.name())), line);
}

}  // namespace

const std::vector<Identity>& Keyring::held_by(const std::string& agent) {
    const auto [place, is_new] = held_.try_emplace(agent);
    const std::optional<Path> socket =
        is_new && agent.starts_with('/') ? real_path(Path(agent)) : std::nullopt;
    if (!socket) return place->second;
    const std::string lines = tools_.run(with_agent(*socket, "ssh-add -L")).value_or("");
    for (const std::string_view line : split(lines, '\n')) {
        if (const auto key = key_in_line(line)) place->second.push_back({*key, *key, *socket});
    }
    return place->second;
}

std::optional<std::string> Keyring::public_key_in(const Path& file) const {
    const Path public_file(file.str().ends_with(".pub") ? file.str() : file.str() + ".pub");
    tools_.require_own_file(file);
    tools_.require_own_file(public_file);
    if (const auto published = real_path(public_file)) {
        const std::string text = tools_.host().files->read(*published).value_or("");
        if (auto key = key_in_line(text.substr(0, text.find('\n')))) return key;
    }
    if (!real_path(file)) return std::nullopt;
    // A private key's file has the public half in clear, even behind a passphrase.
    const std::string line =
        fmt::format("ssh-keygen -e -f {} | ssh-keygen -i -f /dev/stdin", shell_word(file.str()));
    return key_in_line(tools_.run(line).value_or(""));
}

std::optional<Identity> Keyring::find(const std::string& key, const std::string& agent) {
    const std::optional<Certificate> certificate = Certificate::read(key);
    for (const std::string& socket : {agent, own_agent_ ? own_agent_->str() : ""}) {
        for (const Identity& held : held_by(socket)) {
            if (held.key == key || (certificate && held.key == certificate->key))
                return Identity{key, held.key, held.agent};
        }
    }
    return std::nullopt;
}

std::optional<Identity> Keyring::unlock(const Path& file, const std::string& agent) {
    const std::optional<std::string> key = public_key_in(file);
    if (!key) return std::nullopt;
    if (auto held = find(*key, agent)) return held;
    std::string_view name = file.str();
    for (const std::string_view suffix : {"-cert.pub", ".pub"}) {
        if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
    }
    if (!real_path(Path(name))) return std::nullopt;
    tools_.run(with_agent(own_agent(), "ssh-add -k " + shell_word(std::string(name))));
    held_.erase(own_agent().str());
    return find(*key, agent);
}

const Path& Keyring::own_agent() {
    if (own_agent_) return *own_agent_;
    // No sandbox sees this folder.
    const Path folder = tools_.host().own.state / "run" / ("ssh-" + random_name(10));
    make_private_directories(folder);
    const Path lifeline = folder / "lifeline";
    check(mkfifo(lifeline.c_str(), S_IRUSR | S_IWUSR), "create", lifeline.str());
    lifeline_ = open_at(AT_FDCWD, lifeline.str(), O_RDWR);
    check(lifeline_.get(), "open", lifeline.str());
    if (!tools_.run(fmt::format(start_agent, shell_word(folder.str())))) {
        remove_tree(AT_FDCWD, folder.str());
        fail("cannot start an ssh-agent for your key file; check that OpenSSH's ssh-agent is installed");
    }
    return own_agent_.emplace(folder / "agent");
}

std::string advice_to_add(const Path& file) {
    return fmt::format(
        "no ssh agent holds {0}, and it cannot be read without a passphrase; run `ssh-add {0}`, "
        "after `eval $(ssh-agent)` if no agent is running",
        file);
}

}  // namespace agentbox::ssh
