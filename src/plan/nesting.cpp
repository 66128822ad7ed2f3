// Puts agentbox itself inside, so that the command can start narrower sandboxes of its own.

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

}  // namespace

void plan_nesting(Draft& draft) {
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

}  // namespace agentbox
