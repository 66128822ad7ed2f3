#include "ssh/supervisor/signing.hpp"

#include "core/base/error.hpp"
#include "git/config.hpp"
#include "plan/resolve.hpp"
#include "plan/ssh_places.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

constexpr std::string_view advice_to_set_up =
    "run `git config --global gpg.format ssh` and `git config --global user.signingKey "
    "~/.ssh/id_ed25519.pub`";

/// A project must not choose which of the caller's keys it gets.
std::string trusted_value(const HostTools& tools, const std::string& key, const std::string& type) {
    const std::vector<HostTools::GitValue> values = tools.git_values(key, type);
    if (values.empty()) return "";
    if (values.back().is_the_projects && values.back().text != tools.own_git_value(key, type)) {
        fail(
            "--sign: the repository's own configuration sets {}, and a project may not choose your key; set "
            "it in ~/.gitconfig, under includeIf if it is for this project alone",
            key);
    }
    return values.back().text;
}

Identity find_signing_key(const HostTools& tools, Keyring& keyring) {
    const std::string format = trusted_value(tools, "gpg.format", "--no-type");
    std::string chosen = trusted_value(tools, "user.signingKey", "--type=path");
    if (format != "ssh" && (!format.empty() || !chosen.empty())) {
        fail(
            "--sign works with ssh keys, and your git signs with {}; either {}, or drop --sign and sign the "
            "commits outside with `git rebase -S`",
            format == "x509" ? "X.509" : "OpenPGP", advice_to_set_up);
    }
    if (format == "ssh" && chosen.empty()) {
        const std::string command = tools.own_git_value("gpg.ssh.defaultKeyCommand");
        tools.require_own_command(command);
        const std::string output = tools.run(command).value_or("");
        chosen = output.substr(0, output.find('\n'));
    }
    if (chosen.empty()) fail("--sign: your git has no ssh key to sign with; {}", advice_to_set_up);

    const std::string agent = tools.host().variable("SSH_AUTH_SOCK");
    constexpr std::string_view prefix = "key::";
    if (const auto key = key_in_line(chosen.substr(chosen.starts_with(prefix) ? prefix.size() : 0))) {
        if (auto held = keyring.find(*key, agent)) return *held;
        fail(
            "--sign: the agent at $SSH_AUTH_SOCK does not hold your user.signingKey; add it with `ssh-add "
            "FILE`");
    }
    if (!chosen.starts_with('/') || !keyring.public_key_in(Path(chosen)))
        fail("--sign: your user.signingKey '{}' is no ssh key; give it the full path of one", chosen);
    if (auto unlocked = keyring.unlock(Path(chosen), agent)) return *unlocked;
    fail("--sign: {}",
         advice_to_add(Path(chosen.substr(0, chosen.ends_with(".pub") ? chosen.rfind('.') : chosen.size()))));
}

}  // namespace

Identity provide_signing(const HostTools& tools, Keyring& keyring, PlanAdditions& additions) {
    Identity identity = find_signing_key(tools, keyring);
    const Path folder = Path(inside::signing_settings).parent();
    const Path key_file = folder / "signing.pub";
    additions.files[key_file] = line_for_key(identity.key);
    // The caller's own program, such as a password manager's, cannot reach its key from inside.
    std::vector<git::Setting> settings{{{"gpg", std::nullopt, "format"}, "ssh"},
                                       {{"gpg", "ssh", "program"}, "ssh-keygen"},
                                       {{"user", std::nullopt, "signingkey"}, key_file.str()},
                                       {{"commit", std::nullopt, "gpgsign"}, "true"}};
    for (const std::string name : {"gpgsign", "forcesignannotated"}) {
        if (tools.own_git_value("tag." + name, "--type=bool") == "true")
            settings.push_back({{"tag", std::nullopt, name}, "true"});
    }
    // Public keys, with which git inside can verify as well.
    for (const std::string name : {"allowedsignersfile", "revocationfile"}) {
        const std::string file = tools.own_git_value("gpg.ssh." + name, "--type=path");
        if (!file.starts_with('/')) continue;
        const Resolved found = resolve(*tools.host().files, file);
        // Behind a symlink of the project's could be any file of the caller's.
        if (any_of(found.links, [&](const Path& link) { return tools.is_untrusted(link); })) continue;
        const auto text = tools.host().files->read(found.path);
        if (!text) continue;
        additions.files[folder / name] = *text;
        settings.push_back({{"gpg", "ssh", name}, (folder / name).str()});
    }
    additions.files[Path(inside::signing_settings)] = git::format(settings);
    return identity;
}

}  // namespace agentbox::ssh
