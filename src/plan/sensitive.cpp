#include "plan/sensitive.hpp"

#include <array>

#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view stores_under_home[] = {
    // Keys and password stores
    ".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".local/share/kwalletd", ".pki",
    // Cloud and cluster logins
    ".aws", ".azure", ".kube", ".oci", ".config/gcloud", ".vault-token", ".terraform.d/credentials.tfrc.json",
    // Forges, registries and databases
    ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".docker",
    ".config/containers/auth.json", ".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials", ".pgpass",
    // Browsers and agents
    ".mozilla", ".config/google-chrome", ".config/chromium", ".claude/.credentials.json", ".codex/auth.json"};

constexpr std::string_view service_sockets[] = {
    "/run/docker.sock", "/run/docker", "/run/containerd", "/run/podman", "/run/crio",
    "/run/libvirt",     "/run/dbus",   "/run/systemd",    "/run/user",   "/run/secrets"};
constexpr std::string_view engine_socket_names[] = {"docker.sock", "podman.sock", "containerd.sock",
                                                    "crio.sock", "buildkitd.sock"};

constexpr std::string_view secrets_under_etc[] = {"shadow", "shadow-", "gshadow",     "gshadow-",
                                                  "ssh",    "sudoers", "ssl/private", "krb5.keytab"};

constexpr std::string_view secret_names[] = {
    ".env",      ".env.*",       ".netrc",    "_netrc", ".git-credentials", ".pypirc",   ".pgpass",
    ".dev.vars", ".vault-token", ".htpasswd", "id_rsa", "id_ecdsa",         "id_ed25519"};
constexpr std::string_view sample_suffixes[] = {".example", ".sample",   ".template",
                                                ".dist",    ".defaults", ".schema"};

template <typename Names>
void add_existing(std::vector<Path>& paths, const FileView& files, const Path& base, const Names& names) {
    for (const std::string_view name : names) {
        // A dotfile is often a symlink into a repository, which is then the place to guard.
        Resolved found = resolve(files, name, base);
        const bool may_exist = found.closed_folder && files.is_closed(*found.closed_folder);
        if (may_exist || (found.exists() && found.info.kind != FileKind::other))
            paths.push_back(std::move(found.path));
    }
}

std::optional<Path> first_containing(const std::vector<Path>& candidates, const Path& path) {
    for (const Path& candidate : candidates) {
        if (candidate.contains(path)) return candidate;
    }
    return std::nullopt;
}

}  // namespace

SensitivePaths::SensitivePaths(const Host& host, const FileView& files) {
    for (const Path& home : {host.home, host.account_home.value_or(host.home)}) {
        const Path real = resolve(files, home.str()).path;
        if (contains(homes, real)) continue;
        homes.push_back(real);
        add_existing(key_stores, files, real, stores_under_home);
    }
    add_existing(key_stores, files, {}, service_sockets);
    for (const char* name : {"SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "GNUPGHOME", "KUBECONFIG"}) {
        const std::string value = host.variable(name);
        if (!value.starts_with('/')) continue;
        const Resolved found = resolve(files, value);
        // Containers often set the runtime folder to /tmp, which is nobody's own.
        const bool is_shared = (found.info.mode & S_ISVTX) != 0 || covers_a_home(found.path);
        if (found.exists() && found.info.kind != FileKind::other && !is_shared)
            key_stores.push_back(found.path);
    }
    add_existing(system_secrets, files, Path("/etc"), secrets_under_etc);
    for (const Path& folder : {host.own.state, host.own.data, host.own.runtime}) {
        own_state.push_back(resolve(files, folder.str()).path);
    }
    // Runs without these XDG variables or this HOME keep their audit log and kernel in the usual places.
    for (const Path& home : homes) {
        for (const Path& usual : {home / ".local/state/agentbox", home / ".local/share/agentbox"}) {
            if (usual != host.own.state && usual != host.own.data)
                add_existing(own_state, files, {}, std::array{usual.str()});
        }
    }
}

bool SensitivePaths::covers_a_home(const Path& path) const {
    return path == Path("/home") || any_of(homes, [&](const Path& home) { return path.contains(home); });
}

std::optional<std::string> SensitivePaths::objection(const Path& path) const {
    if (path.is_root()) return "is the whole filesystem";
    if (covers_a_home(path)) return contains(homes, path) ? "is the home folder" : "holds the home folder";
    if (contains(engine_socket_names, path.name())) return "is a container engine's socket";
    for (const auto* stores : {&key_stores, &system_secrets}) {
        if (const auto store = first_containing(*stores, path)) {
            return *store == path ? "gives access to credentials"
                                  : fmt::format("lies in the key store {}", *store);
        }
    }
    return std::nullopt;
}

std::optional<std::string> SensitivePaths::objection_to_all_of(const Path& path) const {
    if (auto direct = objection(path)) return direct;
    const auto store = key_store_within(path);
    return store ? std::optional(fmt::format("holds {}", *store)) : std::nullopt;
}

std::optional<Path> SensitivePaths::key_store_within(const Path& path) const {
    for (const Path& store : key_stores) {
        if (path.contains(store)) return store;
    }
    return std::nullopt;
}

bool SensitivePaths::is_own_state(const Path& path) const {
    return first_containing(own_state, path).has_value();
}

bool is_system_folder(const Path& path) {
    return contains(std::array{"/", "/etc", "/usr", "/var", "/boot", "/run"}, path.str()) ||
           Path("/sys").contains(path);
}

bool is_kernel_path(const Path& path) {
    const auto holds = [&](const char* top) { return Path(top).contains(path); };
    return (holds("/proc") || holds("/sys") || holds("/dev")) && !holds("/dev/shm");
}

bool is_secret_file_name(std::string_view name) {
    return matches_any(secret_names, name) &&
           !any_of(sample_suffixes, [&](std::string_view suffix) { return name.ends_with(suffix); });
}

}  // namespace agentbox
