// What the command needs to start narrower sandboxes of its own: agentbox itself, and a socket to ask at.

#include "host/enclosure.hpp"
#include "plan/draft.hpp"

namespace agentbox {
namespace {

/// Init opens the binary with a root caller's id but without root's powers, and the command runs it as a
/// stranger. Only the supervisor gets past a place that is closed to either.
bool needs_roots_powers(const Draft& draft, const Resolved& binary) {
    if ((binary.info.mode & S_IXOTH) == 0) return true;
    for (Path up = binary.path.parent(); !up.is_root(); up = up.parent()) {
        const FileInfo folder = draft.files.info(up);
        if ((folder.mode & (folder.owner.uid == 0 ? S_IXUSR : S_IXOTH)) == 0) return true;
    }
    return false;
}

void show_agentbox(Draft& draft) {
    if (!draft.host.executable) return;
    const Resolved binary{*draft.host.executable, draft.files.info(*draft.host.executable)};
    if (binary.info.kind != FileKind::file) return;  // it was removed since it started

    const Plan& plan = draft.plan;
    const Path place = (plan.host_scratch ? *plan.host_scratch : Path(inside::own)) / "bin/agentbox";
    const bool is_closed = plan.identity.is_other_user && needs_roots_powers(draft, binary);
    const bool is_there = !is_closed && !draft.root && draft.is_shown(binary.path);
    if (!is_there) {
        Mount& mount = draft.show(binary, "agentbox itself");
        mount.optional = true;
        if (is_closed) mount.act_as = draft.acting_owner(binary.info);
        if (plan.abilities.has_namespaces) mount.target = place;
    }
    if (is_there || !plan.abilities.has_namespaces) draft.link(place, binary.path);
}

/// Completes "the outer sandbox ...", or is empty.
std::string obstacle_to_nesting(const Draft& draft) {
    constexpr unsigned deepest = 3;
    const Policy& policy = draft.policy;
    if (policy.nesting.depth >= deepest) return fmt::format("is nested {} deep, which is the limit", deepest);
    if (policy.nesting.sandboxes == 0) return "has --nested 0";
    // To a nested supervisor, that would look like an ordinary user.
    if (draft.plan.identity.outside.uid == 0) return "runs with host uid 0; start it as an ordinary user";
    // A nested supervisor starts its helpers from our own file, as the sandbox's user.
    if (draft.plan.identity.is_other_user && draft.host.executable &&
        (draft.files.info(*draft.host.executable).mode & S_IXOTH) == 0)
        return "was started from a binary that only root may execute; mend that with chmod o+x";
    if (!policy.security.apparmor_profile.empty() || !policy.security.selinux_label.empty())
        return "has a security label, which a nested one could not be held to";
    return {};
}

}  // namespace

void plan_nesting(Draft& draft) {
    show_agentbox(draft);
    Plan& plan = draft.plan;
    for (const Guard guard : draft.policy.nesting.inherited_guards) {
        // Without namespaces there is no socket proxy, and no unix socket either.
        if (guard != Guard::ask_connects || plan.abilities.has_namespaces)
            plan.seccomp.guards.push_back(guard);
    }
    if (!plan.abilities.has_namespaces) return;
    const std::string obstacle =
        plan.abilities.has_guest
            ? fmt::format("has {} isolation; start it with --isolation namespace", plan.isolation)
            : obstacle_to_nesting(draft);
    if (obstacle.empty()) {
        const Listener listener{Listener::Kind::unix_stream, nesting_socket};
        plan.listeners.push_back(listener);
    } else {
        draft.add_file(Path(nesting_socket), obstacle);
    }
}

}  // namespace agentbox
