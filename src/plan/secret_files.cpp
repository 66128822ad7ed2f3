#include "plan/secret_files.hpp"

#include <array>
#include <functional>

#include "git/keys.hpp"
#include "plan/dotenv.hpp"
#include "plan/sensitive.hpp"
#include "sys/lines.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

enum class Kind {
    none,
    dotenv,       ///< shown with its keys
    script,       ///< the same, if it has a value or a line to hide
    settings,     ///< a build needs it, so it is shown without the lines that hold a credential
    tokens,       ///< code or settings, shown with a placeholder for each token of a known form
    private_key,  ///< empty if it holds one, and otherwise a certificate or the like
    credentials,  ///< empty if any line holds one
    secret,       ///< always empty
};

struct Rule {
    std::string_view text;
    Kind kind;
};

// clang-format off
constexpr Rule whole_names[] = {
    {".env", Kind::dotenv}, {".flaskenv", Kind::dotenv}, {".dev.vars", Kind::dotenv}, {".secrets", Kind::dotenv},
    {".Renviron", Kind::dotenv},
    {".envrc", Kind::script}, {".npmrc", Kind::settings}, {".yarnrc", Kind::settings},
    {".yarnrc.yml", Kind::settings}, {"bunfig.toml", Kind::settings}, {".gemrc", Kind::settings},
    {"pip.conf", Kind::settings}, {"uv.toml", Kind::settings}, {".condarc", Kind::settings},
    {"gradle.properties", Kind::settings}, {"local.properties", Kind::settings}, {"key.properties", Kind::settings},
    {"keystore.properties", Kind::settings}, {".sentryclirc", Kind::settings}, {"mise.local.toml", Kind::settings},
    {".mise.local.toml", Kind::settings},
    {"auth.json", Kind::credentials}, {"auth.toml", Kind::credentials}, {"settings.xml", Kind::credentials},
    {"nuget.config", Kind::credentials}, {"NuGet.Config", Kind::credentials}, {"credentials", Kind::credentials},
    {"credentials.toml", Kind::credentials}, {"local.settings.json", Kind::credentials},
    {".terraformrc", Kind::secret}, {".dockercfg", Kind::secret}, {".s3cfg", Kind::secret}, {".boto", Kind::secret},
    {".my.cnf", Kind::secret}, {"rclone.conf", Kind::secret}, {"kubeconfig", Kind::secret},
    {"master.key", Kind::secret}, {".vault_pass", Kind::secret}, {".vault-password", Kind::secret},
    {"secrets.yml", Kind::secret}, {"secrets.yaml", Kind::secret}, {"secrets.toml", Kind::secret},
    {"secrets.json", Kind::secret}, {"debug.keystore", Kind::none}};
constexpr Rule starts[] = {
    {".env.", Kind::dotenv}, {".env-", Kind::dotenv}, {".env_", Kind::dotenv}, {".dev.vars.", Kind::dotenv},
    {".envrc.", Kind::script}, {"id_", Kind::private_key}, {"kubeconfig", Kind::credentials},
    {"terraform.tfstate", Kind::secret}};
constexpr Rule endings[] = {
    {".env", Kind::dotenv},
    {".pem", Kind::private_key}, {".key", Kind::private_key}, {".p8", Kind::private_key}, {".ppk", Kind::private_key},
    {".asc", Kind::private_key}, {"_rsa", Kind::private_key}, {"_ecdsa", Kind::private_key},
    {"_ed25519", Kind::private_key}, {"_key", Kind::private_key},
    {".p12", Kind::secret}, {".pfx", Kind::secret}, {".jks", Kind::secret}, {".keystore", Kind::secret},
    {".keytab", Kind::secret}, {".kdbx", Kind::secret}, {".kubeconfig", Kind::secret}, {".tfstate", Kind::secret},
    {".tfstate.backup", Kind::secret}, {".tfvars", Kind::secret}, {".tfvars.json", Kind::secret},
    {".tfrc.json", Kind::secret}, {"_accessKeys.csv", Kind::secret}};
// Every file in a folder of this name.
constexpr Rule folders[] = {
    {".aws", Kind::credentials}, {".azure", Kind::credentials}, {".gcloud", Kind::credentials},
    {".kube", Kind::credentials}, {".docker", Kind::credentials}, {".bundle", Kind::settings},
    {".cargo", Kind::settings}, {".ssh", Kind::private_key}, {"secrets", Kind::credentials},
    {".secrets", Kind::secret}};
// Where people keep the settings of their own machine. These count only if no rule above does.
constexpr std::string_view local_names[] = {
    "mcp_config.json", "claude_desktop_config.json", "opencode.json", "opencode.jsonc", ".aider.conf.yml",
    "local_settings.py", "settings_local.py", "local.py", "secrets.py", "wp-config.php", "launchSettings.json",
    "config.json", "config.yml", "config.yaml", "config.toml", "config.ini", "config.py"};
constexpr std::string_view words_in_local_names[] = {".local.", "-local.", ".override.", "mcp.json", "appsettings."};
constexpr std::string_view tool_folders[] = {".vscode", ".claude", ".cursor", ".codex", ".gemini", ".zed"};
// Cloud consoles name a downloaded key after the project, and people rename it after its use.
constexpr std::string_view words_in_key_names[] = {"key", "cred", "secret", "token", "account", "adminsdk", "gcp",
                                                   "gcs", "google", "firebase", "sa.", "sa-", "sa_"};
constexpr std::string_view credential_words[] = {
    "token", "password", "passwd", "_pass", "secret", "_key", "_auth", "authident", "\"auth\"", "oauth", "apikey", "api_key", "api-key",
    "access_key", "accesskey", "private_key", "key-data", "connectionstring"};
constexpr std::string_view sample_words[] = {"example", "sample", "template", "schema", ".dist", ".defaults", ".tpl"};
constexpr std::string_view code_endings[] = {".js", ".mjs", ".cjs", ".ts", ".tsx", ".py", ".go", ".rs", ".rb", ".java",
                                             ".kt", ".c", ".h", ".cpp", ".hpp", ".cs", ".php", ".md", ".tf",
                                             ".class", ".pyc", ".beam", ".map", ".o.d"};
// clang-format on

bool holds_any(std::string_view text, const auto& words) {
    return any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

/// As in "my-project-0123456789ab.json".
bool ends_in_key_id(std::string_view stem) {
    constexpr size_t id_length = 12;
    const size_t start = stem.find_last_not_of("0123456789abcdef");
    return start != std::string_view::npos && stem[start] == '-' && stem.size() - start - 1 == id_length;
}

Kind kind_by_name(std::string_view folder, std::string_view name) {
    for (const Rule& rule : whole_names) {
        if (name == rule.text) return rule.kind;
    }
    for (const Rule& rule : starts) {
        if (name.starts_with(rule.text)) return rule.kind;
    }
    for (const Rule& rule : endings) {
        if (name.ends_with(rule.text)) return rule.kind;
    }
    for (const Rule& rule : folders) {
        if (folder == rule.text) return rule.kind;
    }
    if (is_secret_file_name(name)) return Kind::secret;
    constexpr std::string_view json = ".json";
    if (!name.ends_with(json)) return Kind::none;
    if (holds_any(name, std::array{"credentials", "client_secret"}) || name == "token.json")
        return Kind::credentials;
    const bool may_be_key = holds_any(lower_case(name), words_in_key_names) ||
                            ends_in_key_id(name.substr(0, name.size() - json.size()));
    return may_be_key ? Kind::private_key : Kind::none;
}

/// The name of the file that an editor or a person made this backup of.
std::optional<std::string_view> original_of(std::string_view name) {
    constexpr std::string_view backup_endings[] = {"~", ".bak", ".backup", ".old", ".orig", ".save", " copy"};
    if (name.size() > 2 && name.starts_with('#') && name.ends_with('#'))
        return name.substr(1, name.size() - 2);
    for (const std::string_view ending : backup_endings) {
        if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
    }
    return std::nullopt;
}

/// Vim keeps the text of NAME in .NAME.swp, and that of .NAME in .NAME.swp or ..NAME.swp.
bool is_swap_file_of_secret(std::string_view name) {
    if (!name.starts_with('.') || !(name.ends_with(".swp") || name.ends_with(".swo"))) return false;
    name.remove_suffix(std::string_view(".swp").size());
    return !name.empty() &&
           (kind_by_name("", name) != Kind::none || kind_by_name("", name.substr(1)) != Kind::none);
}

Kind kind_of(std::string_view folder, std::string_view name) {
    if (is_swap_file_of_secret(name)) return Kind::secret;
    if (const auto original = original_of(name); original && kind_by_name(folder, name) == Kind::none)
        return kind_of(folder, *original);
    const Kind kind = kind_by_name(folder, name);
    if (kind == Kind::none ||
        any_of(code_endings, [&](std::string_view ending) { return name.ends_with(ending); })) {
        const bool is_local = contains(local_names, name) || holds_any(name, words_in_local_names) ||
                              contains(tool_folders, folder);
        return is_local && !holds_any(name, sample_words) ? Kind::tokens : Kind::none;
    }
    if (holds_any(name, sample_words)) return Kind::none;
    return kind == Kind::private_key && is_secret_file_name(name) ? Kind::secret : kind;
}

bool holds_private_key(std::string_view text) {
    return holds_any(text, std::array{"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File",
                                      "AGE-SECRET-KEY-"});
}

bool holds_credential(std::string_view line) {
    if (holds_known_token(line) || holds_private_key(line)) return true;
    // A value may be taken from the environment.
    const std::string clean = git::without_url_credentials(line);
    if (clean != line) return std::ranges::count(clean, '$') == std::ranges::count(line, '$');
    const size_t name_end = line.substr(0, line.find("${")).find_last_of("=:>");
    if (name_end == std::string_view::npos ||
        !holds_any(lower_case(line.substr(0, name_end)), credential_words))
        return false;
    const size_t value = line.find_first_not_of(" \t\"'", name_end + 1);
    return value == std::string_view::npos || !line.substr(value).starts_with("${");
}

/// Each with its line ending.
std::string without_credentials(std::string_view text) {
    if (holds_private_key(text)) return {};
    std::string shown;
    for (const std::string_view line : lines_of(text)) {
        if (!holds_credential(line)) shown += line;
    }
    return shown;
}

std::string with_token_placeholders(std::string_view text) {
    std::string shown(text);
    // With its dots, since only the first part of a JSON web token has a known form.
    for_each_run(
        text, [](char c) { return is_word_character(c) || c == '.'; },
        [&](std::string_view word) {
            if (holds_known_token(word)) shown = replaced(shown, word, mask_placeholder);
        });
    return shown;
}

/// A token comes back only into a line that the command left as it was.
std::string with_tokens(std::string_view real, std::string_view written) {
    std::vector<std::string_view> unused = lines_of(real);
    std::erase_if(unused, std::not_fn(holds_known_token));
    std::string merged;
    for (const std::string_view line : lines_of(written)) {
        const auto same = std::ranges::find(unused, line, with_token_placeholders);
        merged += same == unused.end() ? line : *same;
        if (same != unused.end()) unused.erase(same);
    }
    return merged;
}

}  // namespace

bool may_be_secret(std::string_view folder, std::string_view name) {
    const Kind kind = kind_of(folder, name);
    return kind != Kind::none && kind != Kind::tokens;
}

bool may_need_mask(std::string_view folder, std::string_view name) {
    return kind_of(folder, name) != Kind::none;
}

std::optional<std::string> mask_content(const FileView& files, const Path& name, const Path& file) {
    const Kind kind = kind_of(name.parent().name(), name.name());
    if (kind == Kind::none) return std::nullopt;
    if (kind == Kind::tokens) {
        const std::string text = files.read(file).value_or("");
        // What we cannot read, a command might after a chmod.
        if (const FileInfo info = files.info(file); info.kind == FileKind::file && (info.mode & S_IRUSR) == 0)
            return "";
        return holds_known_token(text) ? std::optional(with_token_placeholders(text)) : std::nullopt;
    }
    const bool is_shown_in_part = kind == Kind::dotenv || kind == Kind::script || kind == Kind::settings;
    const auto text = is_shown_in_part ? files.read(file) : files.read_start(file);
    // What we cannot read, a command might after a chmod.
    if (!text) return "";
    const bool goes_by_content = kind == Kind::private_key || kind == Kind::credentials;
    if (goes_by_content && text->starts_with("\177ELF")) return std::nullopt;  // code that handles secrets
    if (kind == Kind::private_key && !holds_private_key(*text)) return std::nullopt;
    if (kind == Kind::credentials && !any_of(lines_of(*text), holds_credential)) return std::nullopt;
    if (kind == Kind::script) {
        std::string shown = dotenv::with_placeholders(*text);
        const bool has_secret =
            shown.find(mask_placeholder) != std::string::npos || any_of(lines_of(*text), holds_credential);
        return has_secret ? std::optional(std::move(shown)) : std::nullopt;
    }
    const std::string shown = kind == Kind::dotenv     ? dotenv::with_placeholders(*text)
                              : kind == Kind::settings ? without_credentials(*text)
                                                       : "";
    return kind == Kind::settings && shown == *text ? std::nullopt : std::optional(shown);
}

bool hides_only_comments(std::string_view real, std::string_view shown) {
    const auto count_settings = [](std::string_view text) {
        return std::ranges::count_if(lines_of(text), [](std::string_view line) {
            return !trim(line).empty() && !trim(line).starts_with('#');
        });
    };
    if (real == shown) return true;
    return !shown.empty() && dotenv::with_placeholders(real) == shown &&
           count_settings(real) == count_settings(shown);
}

std::string unmask(const Path& file, std::string_view real, std::string_view shown,
                   std::string_view written) {
    const Kind kind = kind_of(file.parent().name(), file.name());
    if (kind == Kind::tokens) return with_tokens(real, written);
    if (kind != Kind::settings || holds_private_key(real))
        return shown.empty() ? std::string(written) : dotenv::with_values(real, written);
    std::string merged(written);
    for (const std::string_view line : lines_of(real)) {
        if (!holds_credential(line)) continue;
        if (!merged.empty() && !merged.ends_with('\n')) merged += '\n';
        merged += line;
    }
    return merged;
}

}  // namespace agentbox
