#include "changes/collector.hpp"

#include <sys/statvfs.h>

#include "quarantine/masks.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/store.hpp"

namespace agentbox {
namespace {

constexpr std::string_view git_folder_is_lost =
    "the changes to the repository's git folder cannot be kept, as the command has changed .git in the "
    "workspace too";

const Changes::value_type* first_left_out(const Changes& changes) {
    const auto lost =
        std::ranges::find_if(changes, [](const auto& entry) { return entry.second.is_left_out(); });
    return lost == changes.end() ? nullptr : &*lost;
}

std::string shortened(const std::string& path) {
    constexpr size_t longest_shown = 60;
    return path.substr(0, longest_shown);
}

/// What the disk of `folder` can take beside a manifest of these changes.
uint64_t room_for_content(const Path& folder, const Changes& changes) {
    constexpr uint64_t bytes_a_record = 400;
    uint64_t reserve = uint64_t{32} << 10;
    for (const auto& [path, change] : changes) reserve += bytes_a_record + path.size();
    struct statvfs status {};
    check(statvfs(folder.c_str(), &status), "look at", folder.str());
    const uint64_t room = status.f_bavail * status.f_frsize;
    return room - std::min(room, reserve);
}

/// The command never had the real file, so it can neither move nor delete it.
void name_removed_masks(const Plan& plan, const Baseline& baseline, const Tree& scratch) {
    std::vector<std::string> names;
    for (const quarantine::MaskFile& mask : quarantine::MaskFile::all_in(plan)) {
        const std::optional<std::string> name = baseline.name_of(mask.host_path());
        if (name && !mask.is_git_config() && mask.is_gone(scratch)) names.push_back(*name);
    }
    if (names.empty()) return;
    notice(fmt::format("the masked {}{} stays on the host with its secrets; move or delete it there yourself",
                       shortened(names.front()),
                       names.size() > 1 ? fmt::format(", like {} more,", names.size() - 1) : ""));
}

void add_to_list(Result& result, const Baseline::Found& found) {
    for (const auto& [path, change] : found.changes) result.changes.add({path, std::string(verb_of(change))});
    if (!found.is_complete) ++result.changes.omitted;
}

}  // namespace

bool make_sources_fit(Changes& changes, Sources& sources, uint64_t room) {
    std::vector<Change*> files;
    for (auto& [path, change] : changes) {
        if (!change.after.is_file()) continue;
        if (sources.can_wait(path, false)) change.concerns.insert(Concern::crowded_out);
        if (!change.is_left_out()) files.push_back(&change);
    }
    std::ranges::sort(files, {}, [](const Change* change) { return change->after.size; });
    for (Change* change : files) {
        if (change->after.size > room) change->concerns.insert(Concern::crowded_out);
        room -= std::min(room, change->after.size);
    }
    return files.empty() || !files.back()->is_left_out();
}

void report_undelivered(Result& result, const std::string& message) {
    notice(message);
    if (!result.error) result.error = message;
    if (result.exit_code == 0) result.exit_code = exit_code::undelivered;
}

void add_findings(Result& result, const Changes& changes, const std::string& folder) {
    for (const auto& [path, change] : changes) {
        for (const Concern concern : change.concerns)
            result.findings.add({std::string(name_of(concern)), relative::join(folder, path)});
    }
}

std::string count_of_changes(size_t count) {
    return fmt::format("{} change{}", count, count == 1 ? "" : "s");
}

void ChangesCollector::add_mask_writes(Baseline::Found& found) {
    const Tree scratch(parts_.scratch.get(), Tree::Modes::override);
    for (quarantine::MaskFile& mask : quarantine::MaskFile::all_in(parts_.plan)) {
        const std::optional<std::string> path = parts_.baseline.name_of(mask.host_path());
        if (path && found.host && find_mask_source(*path, found.writes, parts_.plan)) {
            // Another mask has been moved over this one.
            found.changes[*path] = {
                found.host->inspect(*path), found.writes.inspect(*path), false, {Concern::masked}};
            continue;
        }
        const auto written = path ? mask.take_write(scratch) : std::nullopt;
        if (!path || !written || !found.host) continue;
        found.changes[*path] = {found.host->inspect(*path), written->entry, false, {Concern::masked}};
        mask_writes_[*path] = written->bytes.value_or("");
    }
}

OpenChangedFile ChangesCollector::opener(const Baseline::Found& found) const {
    return [this, &found](const std::string& path) {
        return mask_writes_.contains(path) ? memory_file(mask_writes_.at(path)) : found.open_changed(path);
    };
}

void ChangesCollector::review(Baseline::Found& found) {
    if (!found.changes.empty())
        review_found(found, opener(found), sources_, parts_.plan, parts_.policy, parts_.limits, parts_.host);
}

void ChangesCollector::store(Baseline::Found& found, const std::string& command, const std::string& id) {
    RunSummary summary = describe_run(id, parts_.plan, parts_.policy, parts_.host);
    summary.command = command;
    summary.git_folder = found.git_folder;
    ChangesPolicy limits = parts_.limits;
    limits.max_size = Bytes{std::min(room_, limits.max_size ? limits.max_size->count : UINT64_MAX)};
    uint64_t size = 0;
    for (const auto& [path, change] : found.changes) size += change.is_left_out() ? 0 : change.after.size;
    const bool needs_room = std::min(size, room_) > allowance();
    const Fd lock = needs_room ? ChangeStore::lock(parts_.host.own) : Fd();
    ChangeStore store(parts_.host.own);
    if (needs_room) store.require_room(limits);
    store.keep(summary, found.changes, opener(found), *found.host_tree(), limits);
    store.withdraw(parts_.plan.id);
}

size_t ChangesCollector::keep(const std::string& command, Result& result) {
    const auto keep_all_of = [&](Baseline::Found& found) {
        add_mask_writes(found);
        review(found);
        store(found, command, result.id);
    };
    Baseline::Found found = parts_.baseline.compare(most_changes());
    std::string obstacle = found.is_complete ? "" : "there are more than changes.max_files allows";
    try {
        if (found.is_complete) keep_all_of(found);
    } catch (const SystemError& error) {
        obstacle = error.what();
    } catch (const StoreFull& error) {
        obstacle = error.what();
    }
    bool has_all_sources = true;
    if (!obstacle.empty()) {
        found = find_sources(parts_.baseline, sources_, most_changes(), true);
        room_ = room_for_content(parts_.host.own.state / "changes", found.changes);
        const auto keep_what_fits = [&] {
            has_all_sources = make_sources_fit(found.changes, sources_, room_) && found.is_complete;
            keep_all_of(found);
        };
        try {
            keep_what_fits();
        } catch (const StoreFull&) {
            room_ = allowance();
            keep_what_fits();
        }
    }
    add_to_list(result, found);
    add_findings(result, found.changes, "");
    name_removed_masks(parts_.plan, parts_.baseline, Tree(parts_.scratch.get(), Tree::Modes::override));

    if (!obstacle.empty()) {
        report_undelivered(result, fmt::format("{} were kept: {}; see `agentbox changes list {}`",
                                               has_all_sources ? "only the sources" : "only some changes",
                                               obstacle, result.id));
    } else if (const auto* lost = first_left_out(found.changes)) {
        report_undelivered(result, fmt::format("a path was not kept, as {}; see `agentbox changes list {}`",
                                               explain(*lost->second.concerns.begin()), result.id));
    }
    if (found.lacks_git_folder) report_undelivered(result, std::string(git_folder_is_lost));
    return found.changes.size();
}

void ChangesCollector::rehearse() {
    const ChangeStore store(parts_.host.own);
    for (int attempts_left = 3; attempts_left > 0; --attempts_left) {
        try {
            Baseline::Found found = parts_.baseline.compare(most_changes());
            if (!found.is_complete)
                fail(
                    "there are more changes than changes.max_files allows; remove those that you can do "
                    "without");
            if (found.lacks_git_folder) fail("{}; undo that", git_folder_is_lost);
            if (found.changes.empty()) return;
            store.require_room(parts_.limits);
            review(found);
            if (const auto* lost = first_left_out(found.changes))
                fail("{} cannot be kept, as {}; remove it", shortened(lost->first),
                     explain(*lost->second.concerns.begin()));
            const Path trial = store.lend({.id = parts_.plan.id}, found.changes, opener(found),
                                          found.host_tree(), parts_.limits.max_size);
            remove_tree(AT_FDCWD, trial.str());
            return;
        } catch (const SystemError& error) {
            // A file that goes or shrinks under our eyes will hold still once the sandbox has ended.
            if (error.code != ENOENT && error.code != ENODATA) throw;
        }
    }
}

void ChangesCollector::discard(const std::vector<PlannedExport>& exports, Result& result) {
    const bool has_project = parts_.baseline.host_tree() != nullptr;
    const bool is_said = has_project || isatty(STDERR_FILENO) != 0;
    if (!is_said && !result.is_reported) return;

    std::optional<Baseline::Found> all;
    if (result.is_reported) {
        all = parts_.baseline.compare(most_changes());
        add_mask_writes(*all);
        add_to_list(result, *all);
        review(*all);
        add_findings(result, all->changes, "");
    }
    if (!all || !all->is_complete) {
        all = find_sources(parts_.baseline, sources_, most_changes(), false);
        add_mask_writes(*all);
    }
    std::vector<std::string> missed;
    for (const auto& [path, change] : all->changes) {
        const auto exports_it = [&name = path](const PlannedExport& planned) {
            return planned.area == Area::workspace && relative::contains(planned.source, name);
        };
        if (any_of(exports, exports_it) ||
            !(mask_writes_.contains(path) || sources_.is_wanted(path, change, all->writes)))
            continue;
        missed.push_back(path);
        result.discarded.add({path, std::string(verb_of(change))});
    }
    if (missed.empty() || !is_said) return;
    // A file says more than a branch does.
    const auto file =
        std::ranges::find_if(missed, [](const std::string& path) { return !path.starts_with(".git/"); });
    notice(fmt::format("discarded {} ({}{}); {}", count_of_changes(missed.size()),
                       shortened(file != missed.end() ? *file : missed.front()),
                       missed.size() > 1 ? ", ..." : "",
                       has_project ? "add --keep to review and apply changes"
                                   : "add --export, or --keep in a project folder"));
}

}  // namespace agentbox
