#include "image/registry_settings.hpp"

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

constexpr std::string_view users_folder = ".config/containers";
constexpr std::string_view users_signatures = ".local/share/containers/sigstore";

std::vector<Path> members_of(const Host& host, const Path& folder) {
    std::vector<Path> members;
    for (const DirEntry& entry : host.files->list(resolve(*host.files, folder.str()).path))
        members.push_back(folder / entry.name);
    std::sort(members.begin(), members.end());
    return members;
}

std::string without_comments(const Path& file) {
    const std::string whole = read_file(AT_FDCWD, file.str()).value_or("");
    std::string text;
    for (const std::string_view line : split(whole, '\n'))
        text += fmt::format("{}\n", line.substr(0, line.find('#')));
    return text;
}

/// Only the names in a file matter to us, and skopeo judges its syntax.
std::vector<std::string> quoted_in(std::string_view text) {
    std::vector<std::string> words;
    for (size_t start = 0; (start = text.find_first_of("\"'")) != std::string_view::npos;) {
        const size_t end = text.find(text[start], start + 1);
        if (end == std::string_view::npos) break;
        words.emplace_back(text.substr(start + 1, end - start - 1));
        text.remove_prefix(end + 1);
    }
    return words;
}

std::string first_component(std::string_view name) {
    return std::string(name.substr(0, name.find('/')));
}

std::string registry_of(const std::string& reference) {
    const std::string first = first_component(reference);
    const bool is_host =
        first != reference && (first == "localhost" || first.find_first_of(".:") != std::string::npos);
    return is_host && first != "index.docker.io" ? first : "docker.io";
}

void read_registries(const Path& file, const std::string& registry, RegistrySettings& settings) {
    const std::string text = replaced(without_comments(file), "[[registry]]", "\f");
    if (const size_t at = text.find("credential-helpers"); at != std::string::npos)
        settings.helpers = quoted_in(text.substr(at, text.find(']', at) - at));
    const auto is_ours = [&](const std::string& prefix) {
        return first_component(prefix) == registry ||
               (prefix.starts_with("*.") && registry.ends_with(prefix.substr(1)));
    };
    for (const std::string_view table :
         split(std::string_view(text).substr(std::min(text.find('\f'), text.size())), '\f')) {
        const std::string_view entry = table.substr(0, table.find("[aliases]"));
        if (!any_of(quoted_in(entry.substr(0, entry.find("[[registry.mirror]]"))), is_ours)) continue;
        for (const std::string& location : quoted_in(entry)) settings.hosts.insert(first_component(location));
    }
}

/// The public keys that a signature policy names, and the folders of signatures that registries.d does.
void add_signature_files(const Host& host, const Path& folder, std::vector<Path>& files) {
    const std::string policy = read_file(AT_FDCWD, (folder / "policy.json").str()).value_or("");
    for (const std::string& word : quoted_in(policy)) {
        if (word.starts_with('/') && resolve(*host.files, word).info.kind == FileKind::file)
            files.emplace_back(word);
    }
    constexpr std::string_view scheme = "file://";
    for (const Path& file : members_of(host, folder / "registries.d")) {
        const std::string text = without_comments(file);
        for (const std::string_view line : split(text, '\n')) {
            const size_t at = line.find(scheme);
            if (at == std::string_view::npos) continue;
            const std::string_view rest = line.substr(at + scheme.size());
            files.emplace_back(rest.substr(0, rest.find_first_of("\"' \r")));
        }
    }
}

void add_link(const Path& link, const Path& target) {
    make_private_directories(link.parent());
    check(symlink(target.c_str(), link.c_str()), "create", link.str());
}

}  // namespace

RegistrySettings find_registry_settings(const Host& host, const std::string& reference) {
    const std::string registry = registry_of(reference);
    RegistrySettings settings{{registry}, {std::string(auth_files_helper)}};
    // Each member too, since it may be a symlink to elsewhere.
    const auto add = [&](const Path& path) {
        settings.files.push_back(path);
        for (Path& member : members_of(host, path)) settings.files.push_back(std::move(member));
    };
    const auto add_registries = [&](const Path& file) {
        settings.files.push_back(file);
        read_registries(file, registry, settings);
    };
    const std::array folders{Path("/usr/share/containers"), Path("/etc/containers"),
                             host.home / users_folder};
    if (const std::string named = host.variable("CONTAINERS_REGISTRIES_CONF"); named.starts_with('/'))
        add_registries(Path(named));
    for (const Path& folder : folders) {
        add_registries(folder / "registries.conf");
        for (const Path& file : members_of(host, folder / "registries.conf.d")) {
            if (file.name().ends_with(".conf")) add_registries(file);
        }
        for (const char* name : {"policy.json", "registries.d", "registries.conf.d", "storage.conf"})
            add(folder / name);
        add_signature_files(host, folder, settings.files);
    }
    for (const std::string& name : settings.hosts) {
        if (name.empty() || name.starts_with('.')) continue;
        for (const Path& folder : folders) add(folder / "certs.d" / name);
        add(Path("/etc/docker/certs.d") / name);
    }
    settings.files.emplace_back("/var/lib/containers/sigstore");
    settings.files.push_back(host.home / users_signatures);
    return settings;
}

void make_skopeos_home(const Host& host, const Path& home) {
    const Path real = host.home / users_folder;
    const Path ours = home / users_folder;
    for (const char* name : {"policy.json", "registries.conf", "registries.d", "certs.d"}) {
        if (access((real / name).c_str(), F_OK) == 0) add_link(ours / name, real / name);
    }
    add_link(home / users_signatures, host.home / users_signatures);
    const Path parts = ours / "registries.conf.d";
    make_private_directories(parts);
    for (const Path& file : members_of(host, real / parts.name())) add_link(parts / file.name(), file);
    const Path last = parts / "~agentbox.conf";
    const Fd file = open_at(AT_FDCWD, last.str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
    if (!file ||
        !try_write_all(file.get(), fmt::format("credential-helpers = [\"{}\"]\n", auth_files_helper)))
        throw SystemError("write", errno, last.str());
}

}  // namespace agentbox::image
