#include "host/remedy.hpp"

#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cctype>

#include "host/enclosure.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool setting_is(const char* file, std::string_view value) {
    return trim(read_file(AT_FDCWD, file).value_or("")) == value;
}

bool needs_namespace_privilege(Step step) {
    constexpr std::array steps{Step::create_namespaces, Step::create_network,      Step::map_ids,
                               Step::set_host_name,     Step::make_mounts_private, Step::mount_proc,
                               Step::pivot_root};
    return contains(steps, step);
}

/// A chain of seccomp filters has one listener at most. Only trying tells, and a filter stays for ever.
bool is_listener_taken() {
    const pid_t child = fork();
    if (child == 0) {
        sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        const sock_fprog program{1, &allow};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        const long listener =
            syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
        _exit(listener < 0 && errno == EBUSY ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    int status = 0;
    return child > 0 && retry_on_eintr([&] { return waitpid(child, &status, 0); }) == child && status != 0;
}

/// What can be had instead, if `error` comes from the sandbox around us.
std::optional<std::string> nesting_remedy(const SystemError& error) {
    if (error.step == Step::trace_command && error.code == EPERM) {
        return "a nested sandbox needs ptrace: run the command directly, or run agentbox without a debugger "
               "and keep kernel.yama.ptrace_scope below 2";
    }
    const bool lacks_namespaces = error.step == Step::create_namespaces && error.code == EPERM;
    const bool lacks_listener = error.step == Step::load_filter && error.code == EBUSY;
    const bool lacks_subreaper = error.step == Step::adopt_orphans && error.code == EINVAL;
    if (!(lacks_namespaces || lacks_listener || lacks_subreaper) || !is_inside_sandbox()) return std::nullopt;
    if (const auto obstacle = read_file(AT_FDCWD, nesting_socket)) {
        const bool low_works =
            lacks_namespaces && !is_listener_taken() &&
            syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) > 0;
        return fmt::format("{} can be nested here, since the outer sandbox {}",
                           low_works ? "only --profile low" : "nothing", *obstacle);
    }
    if (access(nesting_socket, F_OK) == 0) return "inside a sandbox, only 'agentbox run' can make another";
    return "nothing can be nested here, since the outer sandbox has no namespaces; start it with --profile "
           "medium or high";
}

/// Such a container must be opened up first, whatever its host restricts besides.
bool is_confined_by_container() {
    const std::string status = read_file(AT_FDCWD, "/proc/self/status").value_or("");
    const std::string label = read_file(AT_FDCWD, "/proc/self/attr/current").value_or("");
    return keyed_number(status, "Seccomp:").value_or(0) != 0 || label.starts_with("docker-default") ||
           label.starts_with("containers-default");
}

std::string apparmor_remedy() {
    // The line will be pasted into a root shell, so it quotes no path that a shell or AppArmor would
    // interpret.
    const std::string binary = read_link(AT_FDCWD, "/proc/self/exe").value_or("?");
    const bool is_plain = !any_of(binary, [](unsigned char letter) {
        return std::isalnum(letter) == 0 && !contains(std::string_view("/._-"), letter);
    });
    return fmt::format(
        "AppArmor restricts user namespaces here: {}allow them with \"echo 'abi <abi/4.0>, "
        "profile agentbox {} flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/agentbox && "
        "sudo apparmor_parser -r /etc/apparmor.d/agentbox\"",
        is_plain ? "" : "install agentbox in /usr/local/bin and ",
        is_plain ? binary : "/usr/local/bin/agentbox");
}

std::string namespace_remedy(const SystemError& error) {
    if (error.code == ENOSPC || setting_is("/proc/sys/user/max_user_namespaces", "0")) {
        return "this host's namespaces are used up or switched off: raise user.max_user_namespaces and the "
               "other user.max_*_namespaces settings with sysctl";
    }
    if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0")) {
        return "this host lets only root create user namespaces: run 'sudo sysctl "
               "kernel.unprivileged_userns_clone=1'";
    }
    // A masked /proc is never AppArmor's doing.
    if (apparmor_restricts_namespaces() && !is_confined_by_container() && error.step != Step::mount_proc)
        return apparmor_remedy();
    return "a container or chroot forbids namespaces or masks /proc: start Docker with --security-opt "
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
    if (error.names_its_remedy()) return {};
    if (auto remedy = nesting_remedy(error)) return std::move(*remedy);
    if (needs_namespace_privilege(error.step) && error.code != ENOMEM && error.code != EAGAIN) {
        return namespace_remedy(error) + "; or use --profile low, which needs no namespaces";
    }
    if (error.step == Step::copy_files && error.code == ENOSPC) {
        return "the workspace had to be copied, and does not fit: raise --disk, or use --workspace-mode ro";
    }
    if (error.step == Step::enter_start_folder) return "check --chdir, and that the folder is not hidden";
    if (error.step == Step::create_scratch_folder) return "set TMPDIR to a folder that you can write to";
    if (error.step == Step::change_apparmor_profile)
        return "load it with apparmor_parser, or correct the name";
    if (error.step == Step::take_selinux_label)
        return "name a complete context that the loaded policy defines";
    if (error.code == ELOOP) return "the path contains a symlink, which set-up does not follow";
    return {};
}

}  // namespace agentbox
