#include "workspace/reconcile.hpp"

#include "core/base/error.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "workspace/history.hpp"
#include "workspace/live_index.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/selection.hpp"

namespace agentbox {
namespace {

/// From here on, a node's `stored_at` points into `texts_`.
constexpr uint64_t start_of_texts = uint64_t{1} << 62;
constexpr uint64_t largest_index = uint64_t{256} << 20;

bool is_in_git_folder(const std::string& path) {
    return contains(split(path, '/'), ".git");
}

bool is_ref(const std::string& path) {
    return contains(split(path, '/'), "refs");
}

bool is_index(const std::string& path) {
    return is_in_git_folder(path) && !is_ref(path) && relative::name(path) == "index";
}

bool is_gits_note(const std::string& path) {
    constexpr std::string_view notes[] = {"FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "gc.log"};
    return is_git_shortcut(path) ||
           (is_in_git_folder(path) && !is_ref(path) && contains(notes, relative::name(path)));
}

}  // namespace

bool is_disposable(const std::string& path, const Change& change, Sources& sources) {
    return is_in_git_folder(path) ||
           sources.is_product(path, change.after.is_folder() || change.before.is_folder());
}

void Reconciler::substitute(const RunSummary& run, const Host& host) {
    for (auto& [path, change] : changes_) {
        // A submodule may have any name, even "refs".
        const bool may_be_index = is_in_git_folder(path) && relative::name(path) == "index";
        if (!change.after.is_file() || (!may_be_index && !change.mask_source)) continue;
        const std::string written = content_of(path, change.after).value_or(Content()).read(largest_index);
        if (change.mask_source) {
            const Path file = run.workspace / *change.mask_source;
            const auto real = read_all(destination_.open_file(*change.mask_source).get());
            if (!real)
                fail("{} stands for the masked {}, which cannot be read; put that back, or leave this out",
                     path, file);
            const std::string shown = mask_content(*host.files, file, file).value_or("");
            hold_text(path, change.after, written == shown ? *real : unmask(file, *real, shown, written));
            change.after.mode &= destination_.inspect(*change.mask_source).mode;
        } else if (const auto index = without_caches(written, run.id_length)) {
            hold_text(path, change.after, *index);
        }
    }
}

void Reconciler::hold_text(const std::string& path, Node& node, const std::string& text) {
    if (!texts_) texts_ = memory_file("");
    if (!try_write_all(texts_.get(), text)) throw SystemError("merge", errno, path);
    node.size = text.size();
    node.stored_at = start_of_texts + std::exchange(texts_size_, texts_size_ + text.size());
}

std::vector<Conflict> Reconciler::apply(Journal& journal) {
    for (;;) {
        const std::vector<Conflict> conflicts = apply_changes(changes_, *this, destination_, journal);
        std::vector<Conflict> left;
        for (const Conflict& conflict : conflicts) {
            if (!resolve(conflict.path)) left.push_back(conflict);
        }
        if (conflicts.empty() || !left.empty()) return left;
    }
}

/// Each path is resolved once at most, so that the rounds end.
bool Reconciler::resolve(const std::string& path) {
    if (rewritten_.contains(path) || (!passed_over.empty() && std::ranges::binary_search(passed_over, path)))
        return false;
    const auto found = changes_.find(path);
    if (found != changes_.end() && is_index(path) && resolve_index(path, found->second)) return true;
    const bool is_folder = destination_.inspect(path).is_folder() ||
                           (found != changes_.end() && found->second.after.is_folder());
    // With nothing else in its git folder, an index has at most staged what the working tree shows.
    const auto is_other_git_change = [&](const Changes::value_type& entry) {
        return entry.first != path && is_in_git_folder(entry.first) && !is_gits_note(entry.first);
    };
    const bool can_wait = is_gits_note(path) || sources_.can_wait(path, is_folder) ||
                          (is_index(path) && !any_of(changes_, is_other_git_change));
    if (can_wait && !contains(named_, path)) {
        leave_aside(changes_, path);
        passed_over.insert(std::ranges::upper_bound(passed_over, path), path);
        return true;
    }
    return found != changes_.end() && !is_in_git_folder(path) && merge(path, found->second);
}

bool Reconciler::resolve_index(const std::string& path, Change& change) {
    const std::optional<Versions> versions = read_versions(path, change, largest_index);
    if (!versions || !stage_the_same(versions->base, versions->theirs)) return false;
    rewrite(path, change, *versions, versions->ours);  // the host has only refreshed it
    return true;
}

bool Reconciler::merge(const std::string& path, Change& change) {
    const std::optional<Versions> versions = read_versions(path, change, uint64_t{8} << 20);
    if (!versions || versions->found.mode != change.before.mode) return false;
    const auto& [found, base, ours, theirs] = *versions;
    if (is_binary(base) || is_binary(ours) || is_binary(theirs)) return false;
    const std::optional<std::string> text = merge_lines(base, ours, theirs, parser_.edit_finder());
    if (!text) return false;
    rewrite(path, change, *versions, *text);
    merged.push_back(path);
    return true;
}

std::optional<Reconciler::Versions> Reconciler::read_versions(const std::string& path, const Change& change,
                                                              uint64_t largest) {
    Versions versions{destination_.inspect(path)};
    const auto is_fit = [&](const Node& node) { return node.is_file() && node.size <= largest; };
    if (change.host_changed || !change.before.stored_at || !is_fit(change.before) || !is_fit(change.after) ||
        !is_fit(versions.found))
        return std::nullopt;
    const Fd file = destination_.open_file(path);
    std::optional<std::string> theirs = file ? read_all(file.get(), largest) : std::nullopt;
    if (!theirs || theirs->size() != versions.found.size) return std::nullopt;
    versions.theirs = std::move(*theirs);
    versions.base = content_of(path, change.before).value_or(Content()).read();
    versions.ours = content_of(path, change.after).value_or(Content()).read();
    return versions;
}

/// Makes it a change from what the host has now.
void Reconciler::rewrite(const std::string& path, Change& change, const Versions& versions,
                         const std::string& wanted) {
    change.before = static_cast<const Node&>(versions.found);
    hold_text(path, change.before, versions.theirs);
    hold_text(path, change.after, wanted);
    rewritten_.insert(path);
}

std::optional<Content> Reconciler::content_of(const std::string& path, const Node& node) {
    if (!node.stored_at || *node.stored_at < start_of_texts) return stored_.content_of(path, node);
    return Content{texts_.get(), *node.stored_at - start_of_texts, node.size};
}

}  // namespace agentbox
