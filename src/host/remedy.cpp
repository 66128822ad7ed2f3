#include "host/remedy.hpp"

#include <array>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool setting_is(const char* file, std::string_view value) {
    return trim(read_file(AT_FDCWD, file).value_or("")) == value;
}

bool needs_namespace_privilege(std::string_view step) {
    constexpr std::array<std::string_view, 8> steps{
        "create the namespaces", "create a network namespace", "map ids through",  "bring up loopback",
        "set the host name",     "make the mounts private",    "mount a new proc", "pivot to the new root"};
    return contains(steps, step);
}

std::string namespace_remedy(const SystemError& error) {
    if (getenv("AGENTBOX_ID") != nullptr) return "a sandbox cannot hold another with namespaces";
    if (error.code == ENOSPC || setting_is("/proc/sys/user/max_user_namespaces", "0")) {
        return "this host's namespaces are used up or switched off: raise user.max_user_namespaces and its "
               "neighbours with sysctl";
    }
    if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
        return "this host keeps user namespaces for root: run 'sudo sysctl "
               "kernel.unprivileged_userns_clone=1'";
    }
    const bool is_filtered =
        keyed_number(read_file(AT_FDCWD, "/proc/self/status").value_or(""), "Seccomp:") != 0;
    if (!is_filtered && error.step != "mount a new proc" && apparmor_restricts_namespaces()) {
        return fmt::format(
            "AppArmor restricts user namespaces here: allow them with \"echo 'abi <abi/4.0>, profile "
            "agentbox {} "
            "flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/agentbox && sudo apparmor_parser "
            "-r "
            "/etc/apparmor.d/agentbox\"",
            read_link(AT_FDCWD, "/proc/self/exe").value_or("/usr/bin/agentbox"));
    }
    return "a container or chroot withholds namespaces or masks /proc: start Docker with --security-opt "
           "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
}

}  // namespace

bool apparmor_restricts_namespaces() {
    return setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1");
}

bool has_apparmor() {
    return setting_is("/sys/module/apparmor/parameters/enabled", "Y");
}

bool has_selinux() {
    return access("/sys/fs/selinux/enforce", F_OK) == 0;
}

std::string remedy_for(const SystemError& error) {
    if (needs_namespace_privilege(error.step) && error.code != ENOMEM && error.code != EAGAIN) {
        return namespace_remedy(error) + "; or use --profile low, which needs no namespaces";
    }
    if (error.step == "copy into the sandbox" && error.code == ENOSPC) {
        return "the workspace had to be copied, and does not fit: raise --disk, or use --workspace-mode ro";
    }
    if (error.step == "start in the folder") return "check --chdir, and that the folder is not hidden";
    if (error.step == "create the scratch folder") return "set TMPDIR to a folder that you can write to";
    if (error.step == "change to the AppArmor profile")
        return "load it with apparmor_parser, or correct the name";
    if (error.code == ELOOP) return "a symlink is in the way, and set-up follows none";
    if (error.code == EMFILE) return "raise 'ulimit -n'";
    return {};
}

}  // namespace agentbox
