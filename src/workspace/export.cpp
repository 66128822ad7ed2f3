#include "workspace/export.hpp"

#include "plan/lasting_home.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "sys/text.hpp"
#include "workspace/apply.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// Without mounts, the areas are folders on the host.
Path home_of(const Plan& plan, const Policy& policy, const Host& host) {
    if (!plan.host_scratch) return Path(inside::home);
    const std::string& name = policy.filesystem.home;
    return name.empty() ? *plan.host_scratch / "home" : lasting_home(policy, host);
}

void plan_source(PlannedExport& planned, const std::string& written, const Plan& plan, const Path& home) {
    const bool is_from_home = written == "~" || written.starts_with("~/");
    const Path path = is_from_home ? Path(home.str() + written.substr(1)) : plan.start_folder / written;
    // The workspace comes first, since its host path may lie in /tmp.
    const std::pair<Path, Area> areas[] = {
        {plan.workspace.inside_path, Area::workspace},
        {plan.host_scratch ? plan.workspace.inside_path : Path(inside::workspace), Area::workspace},
        {home, Area::home},
        {plan.host_scratch.value_or(Path()) / "tmp", Area::tmp}};
    for (const auto& [top, area] : areas) {
        if (!top.contains(path)) continue;
        planned.area = area;
        planned.top = top;
        planned.source = path.below(top);
        planned.is_written_as_folder = planned.source.empty() || written.ends_with('/') || written == ".";
        planned.covered = area == Area::workspace ? covered_in_workspace(plan) : covered_below(plan, top);
        if (any_of(planned.covered,
                   [&](const auto& cover) { return relative::contains(cover, planned.source); }))
            fail("{} is masked, or is a mount of the host's; have the command write somewhere else", path);
        return;
    }
    fail("{} is not in the workspace, /tmp or HOME; have the command write there", path);
}

void plan_destination(PlannedExport& planned, const std::string& written, const Plan& plan,
                      const Host& host) {
    const Path path = host.expand(written, plan.workspace.host_path);
    const Resolved found = resolve(*host.files, path.str());
    for (const Path& link : found.links) {
        if (link.name() == path.name() || is_in_reach(link, plan))
            fail("{} is a symlink; if you mean {}, name that", link, found.path);
    }
    if (any_of(plan.workspace.masked, [&](const Path& masked) { return masked.contains(found.path); }))
        fail("{} is masked; choose another destination", found.path);
    Path existing = found.is_folder() ? found.path : found.path.parent();
    while (host.files->info(existing).kind == FileKind::missing && !existing.is_root())
        existing = existing.parent();
    if (host.files->info(existing).kind != FileKind::directory)
        fail("{} is not a folder; choose another destination", existing);
    if (faccessat(AT_FDCWD, existing.c_str(), W_OK | X_OK, AT_EACCESS) < 0)
        throw SystemError("write to", errno, existing.str());
    planned.destination = found.path;
    planned.goes_into_destination = written.ends_with('/');
}

/// A symlink that the command has planted on the way since, through a writable grant, is an error.
Fd open_or_make_folder(const Path& path) {
    Fd folder = open_without_symlinks(AT_FDCWD, path.str(), O_PATH | O_DIRECTORY);
    if (!folder && errno == ENOENT) {
        const Fd parent = open_or_make_folder(path.parent());
        const std::string name(path.name());
        const bool is_new = mkdirat(parent.get(), name.c_str(), ACCESSPERMS) == 0;
        if (!is_new && errno != EEXIST) throw SystemError("create the folder", errno, path.str());
        folder = open_without_symlinks(parent.get(), name, O_PATH | O_DIRECTORY);
        if (folder && is_new && geteuid() == 0)
            set_owner(folder, Tree(parent.get()).inspect("").owner, path.str());
    }
    check(folder.get(), "open the folder", path.str());
    return folder;
}

/// The files to export, under their paths in the destination.
class Gathered final : public ContentSource {
public:
    Gathered(const PlannedExport& planned, const Tree& area, const Destination& destination,
             uint64_t most_files)
        : planned_(planned), area_(area), destination_(destination), room_(most_files) {}

    void add_contents(const std::string& source, const std::string& folder) {
        const auto names = area_.list(source);
        if (!names) throw SystemError("list the folder", EACCES, source);
        for (const std::string& name : *names)
            add(relative::join(source, name), relative::join(folder, name));
    }

    void add(const std::string& source, const std::string& path) {
        if (planned_.covered.contains(source) || destination_.masked.contains(path)) return;
        const Entry ours = area_.inspect(source);
        if (weight_of(source, ours) > room_)
            fail("it has more paths than changes.max_files allows; raise that, or export less");
        room_ -= weight_of(source, ours);
        const Entry theirs = destination_.tree->inspect(path);
        if (theirs.exists() && theirs.is_folder() != ours.is_folder())
            fail("{} is a {} on the host and a {} in the sandbox; move it away", destination_.path / path,
                 name_of(theirs.kind), name_of(ours.kind));
        Change change{theirs, ours};
        change.after.mode &=
            ~widening_of(change);  // a hold could not be released, and cp(1) widens nothing either
        if (is_too_deep(source) || is_too_deep(path)) {
            change.concerns.insert(Concern::too_deep);
        } else if (ours.is_folder()) {
            add_contents(source, path);
            if (theirs.exists()) return;
        } else if (is_same({area_, source, ours}, {*destination_.tree, path, theirs})) {
            return;
        }
        change.after.stored_at = 0;  // each in a file of its own
        changes.emplace(path, change);
        sources_.emplace(path, source);
    }

    Fd open(const std::string& path) const {
        Fd file = area_.open_file(sources_.at(path));
        check(file.get(), "read", sources_.at(path));
        return file;
    }

    std::optional<Content> content_of(const std::string& path, const Node& node) override {
        if (!node.stored_at) return std::nullopt;
        current_ = open(path);
        return Content{current_.get(), 0, node.size};
    }

    Changes changes;

private:
    const PlannedExport& planned_;
    const Tree& area_;
    const Destination& destination_;
    uint64_t room_;
    std::map<std::string, std::string> sources_;
    Fd current_;
};

/// In a home folder, a command could choose among many names that a login runs.
void require_fit_for_folder(const Path& folder, const Policy& policy, const Host& host) {
    const std::optional<std::string> objection = SensitivePaths(host).objection(folder);
    if (objection && !policy.filesystem.allow_sensitive)
        fail("{} {}; export the folder to one of its own, or add --allow-sensitive", folder, *objection);
}

}  // namespace

PlannedExport plan_export(const Export& wanted, const Plan& plan, const Policy& policy, const Host& host) {
    PlannedExport planned{"--export " + wanted.path + ":" + wanted.destination};
    try {
        if (!plan.abilities.has_namespaces)
            fail("{} isolation has no files of its own; use --rw, or --isolation namespace",
                 name_of(policy.isolation));
        plan_source(planned, wanted.path, plan, Path(inside::home));
        plan_destination(planned, wanted.destination, plan, host);
    } catch (const Error& error) {
        fail("{}: {}", planned.written, error.what());
    }
    return planned;
}

bool means_contents(std::string_view path) {
    return path == "." || path.ends_with("/.");
}

PlannedExport plan_copy_out(const std::string& source, const std::string& destination, const Plan& plan,
                            const Policy& policy, const Host& host) {
    PlannedExport planned;
    plan_source(planned, source, plan, home_of(plan, policy, host));
    planned.is_written_as_folder = means_contents(source);
    const bool goes_into = !planned.is_written_as_folder &&
                           (destination.ends_with('/') || resolve(*host.files, destination).is_folder());
    const Path named = planned.top / planned.source;
    plan_destination(planned, (goes_into ? Path(destination) / named.name() : Path(destination)).str(), plan,
                     host);
    // Its name is the one that the user gave or chose.
    planned.is_written_as_folder |= goes_into;
    return planned;
}

ExportOutcome run_export(const PlannedExport& planned, const Tree& area, const WorkspacePlan& workspace,
                         const Policy& policy, const Host& host, const ExportMode& mode) {
    const Entry source = area.inspect(planned.source);
    if (!source.exists()) fail("the command left nothing there, or only by way of a symlink");
    const bool is_folder = source.is_folder();
    Path target = planned.destination;
    if (planned.goes_into_destination || (!is_folder && host.files->info(target).kind == FileKind::directory))
        target = target / relative::name(planned.source);
    if (any_of(workspace.masked, [&](const Path& masked) { return masked.contains(target); }))
        fail("{} is masked; choose another destination", target);
    if (is_folder) require_fit_for_folder(target, policy, host);
    // Otherwise a folder in place of an expected file would let the command replace any file in DEST.
    const bool may_merge = planned.is_written_as_folder || target.name() == relative::name(planned.source);
    if (is_folder && !may_merge && !host.files->list(target).empty())
        fail("it is a folder, and {} is not empty; to merge the two, end PATH with a slash", target);

    ExportOutcome outcome{.folder = is_folder ? target : target.parent()};
    const Fd top = open_or_make_folder(outcome.folder);
    const Tree tree(top.get());
    Destination destination = describe_destination(&tree, outcome.folder, workspace, policy, host);
    Gathered gathered(planned, area, destination, policy.changes.max_files.value_or(UINT64_MAX));
    if (is_folder) {
        gathered.add_contents(planned.source, "");
    } else {
        gathered.add(planned.source, std::string(target.name()));
    }
    add_nested_repositories(destination, gathered.changes, host);
    review(
        gathered.changes, [&](const std::string& path) { return gathered.open(path); }, destination,
        limits_of_one_run(policy.changes, policy));
    if (!is_folder) {
        // The user chose this name, but could not know what kind of file would bear it.
        for (auto& [path, change] : gathered.changes) {
            change.concerns.erase(Concern::host_executed);
            if (change.after.is_symlink()) change.concerns.insert(Concern::escaping_symlink);
            change.held = must_hold(change, policy.changes);
        }
    }

    outcome.selection = select(gathered.changes);
    outcome.is_whole = is_folder ? !outcome.selection.lacks_content() : outcome.selection.held.empty();
    if (mode.is_rehearsal) return outcome;
    const auto replaces = [](const Changes::value_type& entry) { return entry.second.before.exists(); };
    const size_t spared = mode.may_be_cut_short && mode.may_be_cut_short(outcome.selection.chosen)
                              ? std::erase_if(outcome.selection.chosen, replaces)
                              : 0;
    Journal journal(tree);
    const std::vector<Conflict> conflicts = apply_changes(outcome.selection.chosen, gathered, tree, journal);
    if (!conflicts.empty()) fail("{}", describe_conflicts(conflicts).front());
    if (spared > 0)
        fail("no file was replaced, as the disk limit may have cut the new ones short; raise it with --disk");
    outcome.changes = std::move(gathered.changes);
    return outcome;
}

}  // namespace agentbox
