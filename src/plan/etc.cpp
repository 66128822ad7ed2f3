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
    // Indexes of what is installed
    "/var/cache/fontconfig", "/var/cache/man"};

// These are small, and a copy costs less than a mount.
constexpr std::string_view copied_entries[] = {
    "debian_version", "lsb-release", "redhat-release", "system-release", "alpine-release", "arch-release",
    "timezone", "locale.conf", "locale.alias", "shells", "inputrc", "manpath.config", "man_db.conf", "man.conf"};
// clang-format on

// Without mounts nothing can be made up, and look-ups need the real ones.
constexpr std::string_view account_files[] = {"passwd", "group", "nsswitch.conf", "hosts"};

void show_entry(Draft& draft, std::string_view name) {
    show_system_path(draft, Path("/etc") / name);
}

/// Each JVM has a folder named after it: java-17-openjdk-amd64 has java-17-openjdk on Debian, and
/// java17-openjdk on Arch. This is faster than listing /etc.
void show_java_configuration(Draft& draft) {
    for (const DirEntry& jvm : draft.files.list(Path("/usr/lib/jvm"))) {
        if (jvm.kind != FileKind::directory || !jvm.name.starts_with("java-")) continue;
        show_entry(draft, jvm.name);
        show_entry(draft, jvm.name.substr(0, jvm.name.rfind('-')));
        show_entry(draft, std::string(jvm.name).erase(jvm.name.find('-'), 1));
    }
}

void copy_small_files(Draft& draft) {
    const Path etc("/etc");
    for (const std::string_view name : copied_entries) copy_system_file(draft, etc / name);
    // On most machines it holds only a note.
    if (any_of(draft.files.list(etc / "terminfo"),
               [](const DirEntry& entry) { return entry.kind == FileKind::directory; }))
        show_entry(draft, "terminfo");
}

void make_up_names(Draft& draft) {
    const Owner id = draft.plan.identity.inside;
    const std::string& user = draft.user_inside;
    draft.add_file(Path("/etc/passwd"), fmt::format("{}:x:{}:{}::{}:/bin/sh\n"
                                                    "root:x:0:0::/:/bin/false\n"
                                                    "nobody:x:65534:65534::/:/bin/false\n",
                                                    user, id.uid, id.gid, draft.home_inside));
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
        for (const std::string_view name : harmless_entries) show_entry(draft, name);
        show_java_configuration(draft);
        copy_small_files(draft);
        show_package_database(draft);
        show_ssh_configuration(draft);
        pass_system_variables(draft);
    }
    if (draft.plan.has_namespaces()) {
        make_up_names(draft);
    } else {
        for (const std::string_view name : account_files) show_entry(draft, name);
    }
}

}  // namespace agentbox
