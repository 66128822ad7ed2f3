// The sandbox's /etc: a few harmless parts of the host's, and made-up accounts and names.

#include "plan/draft.hpp"
#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// What programs need in order to start. Nothing here is a place for credentials: pip.conf, npmrc,
// gitconfig, environment, profile.d and Maven's settings.xml are left out for that reason.
// Each entry that a host has costs a mount at every start, so what a tool can do without is left out too.
// clang-format off
constexpr std::string_view harmless_entries[] = {
    // The loader, the distribution, the time zone and tables
    "alternatives", "ld.so.cache", "os-release", "localtime", "mime.types", "protocols", "services", "fonts",
    // Public certificates
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
    "pki/ca-trust", "pki/java", "ca-certificates/extracted", "crypto-policies", "ssl/ca-bundle.pem",
    "/var/lib/ca-certificates",
    // Languages and tools that do not start without their part
    "java", "maven/m2.conf", "maven/logging", "php", "R", "texmf", "fpc.cfg", "gnucobol", "chromium.d",
    "ImageMagick-6", "ImageMagick-7", "mono", "/var/lib/texmf", "/var/lib/ghc",
    // Without its index a browser reads every font at each start
    "/var/cache/fontconfig"};

// These are small, and a copy costs less than a mount.
constexpr std::string_view copied_entries[] = {
    "debian_version", "lsb-release", "redhat-release", "system-release", "alpine-release", "arch-release",
    "timezone", "locale.conf", "manpath.config", "man_db.conf", "man.conf"};
// clang-format on

// Each JVM has one: java-17-openjdk on Debian, and java17-openjdk on Arch.
constexpr std::string_view java_entries[] = {"java-[0-9]*", "java[0-9]*"};

// Without mounts nothing can be made up, and look-ups need the real ones.
constexpr std::string_view account_files[] = {"passwd", "group", "nsswitch.conf", "hosts"};

void show_entry(Draft& draft, std::string_view name) {
    show_system_path(draft, Path("/etc") / name);
}

/// One listing saves a look-up of each of the many entries that a host lacks.
void show_host_entries(Draft& draft) {
    const Path etc("/etc");
    const std::vector<DirEntry> entries = draft.files.list(etc);
    const auto is_in_etc = [&](std::string_view name) {
        const std::string_view top = name.substr(0, name.find('/'));
        // Inside another sandbox /etc may be closed to listing.
        return top.empty() || entries.empty() ||
               any_of(entries, [&](const DirEntry& entry) { return entry.name == top; });
    };
    for (const std::string_view name : harmless_entries) {
        if (is_in_etc(name)) show_entry(draft, name);
    }
    for (const DirEntry& entry : entries) {
        if (matches_any(java_entries, entry.name)) show_entry(draft, entry.name);
    }
    for (const std::string_view name : copied_entries) {
        if (is_in_etc(name)) copy_system_file(draft, etc / name);
    }
    // On most machines it holds only a note.
    if (is_in_etc("terminfo") && any_of(draft.files.list(etc / "terminfo"), [](const DirEntry& entry) {
            return entry.kind == FileKind::directory;
        }))
        show_entry(draft, "terminfo");
    show_package_database(draft, is_in_etc);
    if (is_in_etc("ssh")) show_ssh_configuration(draft);
}

void make_up_names(Draft& draft) {
    const Owner id = draft.plan.identity.inside;
    const std::string& user = draft.user_inside;
    // Some programs, such as Codex, look for the user's shell only here.
    const auto& given = draft.policy.environment.set;
    const bool names_shell =
        given.contains("SHELL") && given.at("SHELL").find_first_of(":\n") == std::string::npos;
    const std::string shell = names_shell ? given.at("SHELL") : "/bin/sh";
    draft.add_file(Path("/etc/passwd"), fmt::format("{}:x:{}:{}::{}:{}\n"
                                                    "root:x:0:0::/:/bin/false\n"
                                                    "nobody:x:65534:65534::/:/bin/false\n",
                                                    user, id.uid, id.gid, draft.home_inside, shell));
    draft.add_file(Path("/etc/group"), fmt::format("{}:x:{}:\nroot:x:0:\nnogroup:x:65534:\n", user, id.gid));
    draft.add_file(Path("/etc/hosts"), "127.0.0.1 localhost agentbox\n::1 localhost ip6-localhost\n");
    draft.add_file(Path("/etc/hostname"), "agentbox\n");
    // D-Bus and browsers insist on one. The host's would identify the machine.
    draft.add_file(Path("/etc/machine-id"), "6167656e74626f786167656e74626f78\n");
    draft.add_file(Path("/etc/resolv.conf"), "nameserver 127.0.0.1\noptions attempts:1 timeout:1\n");
    draft.add_file(Path("/etc/nsswitch.conf"), "passwd: files\ngroup: files\nhosts: files dns\n");
    draft.link(Path("/etc/mtab"), Path("/proc/self/mounts"));
}

}  // namespace

void plan_etc(Draft& draft) {
    if (!draft.root) {
        show_host_entries(draft);
        pass_system_variables(draft);
    }
    if (draft.plan.abilities.has_namespaces) {
        make_up_names(draft);
    } else {
        for (const std::string_view name : account_files) show_entry(draft, name);
    }
}

}  // namespace agentbox
