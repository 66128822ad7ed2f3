#include "git/keys.hpp"

#include <array>

#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox::git {
namespace {

// clang-format off
constexpr std::string_view own_sections[] = {
    "add", "advice", "alias", "am", "apply", "author", "blame", "branch", "checkout", "clean", "clone", "color",
    "column", "commit", "committer", "core", "diff", "difftool", "extensions", "feature", "fetch", "filter",
    "format", "fsck", "gc", "gpg", "grep", "help", "i18n", "include", "includeif", "index", "init", "interactive",
    "lfs", "log", "mailmap", "merge", "mergetool", "notes", "pack", "pager", "pretty", "protocol", "pull", "push",
    "rebase", "receive", "remote", "rerere", "safe", "sequence", "stash", "status", "submodule", "tag", "trailer",
    "transfer", "url", "user", "versionsort", "worktree"};

// Logins, the programs that supply them, and ways out that would bypass the gate.
constexpr std::string_view withheld_sections[] = {"credential", "sendemail", "imap", "git-p4", "trace2"};
constexpr std::string_view withheld_names[] = {
    "*token*", "*passw*", "*pass", "*passphrase*", "*secret*", "*key", "*keycommand", "*credential*", "*auth",
    "*authorization*", "*cookie*", "extraheader", "*proxy*", "sshcommand", "ssl*"};

constexpr std::string_view plain_keys[] = {
    "user.name", "user.email", "user.useconfigonly",
    "branch.*.merge", "branch.*.rebase", "branch.*.description",
    "remote.*.tagopt", "remote.*.prune", "remote.*.prunetags",
    "submodule.*.active", "submodule.*.branch", "submodule.*.ignore", "submodule.*.shallow", "submodule.active",
    "core.repositoryformatversion", "core.filemode", "core.logallrefupdates", "core.ignorecase", "core.symlinks",
    "core.precomposeunicode", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath", "core.abbrev",
    "core.whitespace", "core.longpaths", "core.untrackedcache", "core.sparsecheckout", "core.sparsecheckoutcone",
    "index.sparse", "index.version", "extensions.objectformat", "extensions.refstorage",
    "extensions.worktreeconfig", "extensions.relativeworktrees",
    "pull.rebase", "pull.ff", "push.autosetupremote", "fetch.prune", "rebase.autostash", "rebase.autosquash",
    "merge.ff", "merge.conflictstyle", "rerere.enabled", "diff.algorithm", "diff.renames", "color.ui", "gc.auto",
    "init.defaultbranch", "lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify"};
// clang-format on

bool is_withheld(const Setting& setting) {
    const Key& key = setting.key;
    if (contains(withheld_sections, key.section) || asks_for_signing(setting)) return true;
    // The user picks these names, so they say nothing about the values.
    const bool has_free_names = contains(std::array{"alias", "pretty", "pager", "color"}, key.section);
    if (!has_free_names && matches_any(withheld_names, key.name) && !key.is("interactive.singlekey"))
        return true;
    const std::string text = key.subsection.value_or("") + ' ' + setting.text();
    if (holds_known_token(text) || lower_case(text).find("authorization:") != std::string::npos) return true;
    return !is_gits_own(key) && holds_random_word(setting.text());
}

/// A path, or a URL whose transport is built into git. "ext::" and its like name a program.
bool is_plain_url(const Value& value) {
    if (!value || value->empty() || value->starts_with('-') || value->find("::") != std::string::npos)
        return false;
    const size_t scheme_end = value->find("://");
    return scheme_end == std::string::npos ||
           contains(std::array{"https", "http", "ssh", "git", "file"}, value->substr(0, scheme_end));
}

bool has_section(const Values& values, const Key& key) {
    const auto first = values.lower_bound({key.section, key.subsection, ""});
    return first != values.end() && first->first.section == key.section &&
           first->first.subsection == key.subsection;
}

/// It writes only to the remote's own tracking branches, so a fetch cannot move the user's.
bool is_plain_refspec(const Value& value, const std::string& remote) {
    const size_t colon = value ? value->find(':') : std::string::npos;
    return colon != std::string::npos && value->substr(colon).starts_with(":refs/remotes/" + remote + '/');
}

}  // namespace

std::string without_url_credentials(std::string_view text) {
    constexpr std::string_view mark = "://";
    std::string clean(text);
    for (size_t at = 0; (at = clean.find(mark, at)) != std::string::npos;) {
        const bool is_ssh = std::string_view(clean).substr(0, at).ends_with("ssh");
        at += mark.size();
        const std::string_view authority =
            std::string_view(clean).substr(at, clean.find_first_of("/ \t\n\"'", at) - at);
        const size_t user_end = authority.rfind('@');
        if (user_end != std::string_view::npos && (!is_ssh || authority.find(':') < user_end))
            clean.erase(at, user_end + 1);
    }
    return clean;
}

bool is_gits_own(const Key& key) {
    return contains(own_sections, key.section);
}

bool asks_for_signing(const Setting& setting) {
    return (setting.key.name == "gpgsign" || setting.key.is("tag.forcesignannotated")) && setting.is_true();
}

std::optional<Setting> without_credentials(Setting setting) {
    if (setting.key.subsection) setting.key.subsection = without_url_credentials(*setting.key.subsection);
    if (setting.value) setting.value = without_url_credentials(*setting.value);
    const bool is_url = setting.text().find("://") != std::string::npos && setting.key.name.ends_with("url");
    if (is_url) setting.value = setting.text().substr(0, setting.text().find('?'));
    return is_withheld(setting) ? std::nullopt : std::optional(std::move(setting));
}

std::string config_without_credentials(std::string_view text) {
    std::vector<Setting> shown;
    // A comment, or what follows a mistake, can hold one too.
    bool has_any = holds_known_token(text) || without_url_credentials(text) != text;
    for (const Setting& setting : Config(text).settings) {
        auto clean = without_credentials(setting);
        has_any |= !clean || clean->value != setting.value;
        if (clean) shown.push_back(std::move(*clean));
    }
    return has_any ? format(shown) : std::string(text);
}

bool holds_credentials(std::string_view text) {
    constexpr std::string_view means[] = {"helper",     "username", "usehttppath", "signingkey",
                                          "sshcommand", "*proxy*",  "ssl*"};
    return holds_known_token(text) || without_url_credentials(text) != text ||
           any_of(Config(text).settings, [&](const Setting& setting) {
               return is_withheld(setting) && !asks_for_signing(setting) &&
                      !matches_any(means, setting.key.name);
           });
}

bool is_plain_preference(const Key& key) {
    return any_of(plain_keys, [&](std::string_view plain) { return key.is(plain); });
}

bool is_harmless(const Key& key, const std::vector<Value>& values, const Values& before,
                 const Values& after) {
    const auto all_are = [&](auto is_wanted) { return std::all_of(values.begin(), values.end(), is_wanted); };
    const bool is_new = !before.contains(key);
    if (is_plain_preference(key)) return true;
    // Git fetches from a promisor unasked, so only a new clone may have one.
    if (key.is("core.bare") || key.is("remote.*.promisor") || key.is("remote.*.partialclonefilter"))
        return before.empty();
    // Even a removal is a change: the name could come back in a later run, with another URL.
    if (key.is("remote.*.url")) return !has_section(before, key) && all_are(is_plain_url);
    if (key.is("submodule.*.url")) return is_new && all_are(is_plain_url);
    if (key.is("submodule.*.update"))
        return all_are([](const Value& value) { return value && !value->starts_with('!'); });
    const std::string subsection = key.subsection.value_or("");
    if (key.is("remote.*.fetch"))
        return !values.empty() &&
               all_are([&](const Value& value) { return is_plain_refspec(value, subsection); });
    // It may also be a URL. A branch that has a remote moves only to one that the user had.
    return key.is("branch.*.remote") && all_are([&](const Value& value) {
               return value == "." || (is_new ? after : before).contains({"remote", value, "url"});
           });
}

}  // namespace agentbox::git
