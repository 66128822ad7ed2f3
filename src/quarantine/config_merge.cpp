#include "quarantine/config_merge.hpp"

#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_changed_keys = 500;
constexpr mode_t usual_mode = 0644;

/// A new submodule's git folder names its working tree.
bool names_own_working_tree(const Path& file, const git::Key& key, const std::vector<git::Value>& values,
                            const git::Values& before, const Plan& plan) {
    if (!key.is("core.worktree") || !before.empty() || values.size() != 1) return false;
    const Path tree = file.parent() / values.front().value_or("");
    const auto holds_it = [&](const Path& top) { return top.contains(tree); };
    return any_of(plan.writable, holds_it) && host_tree().inspect(in_host_tree(tree)).is_folder();
}

}  // namespace

ConfigMerge merge_config(const Path& file, const Version& on_host, std::string_view before,
                         const std::string& after, const Plan& plan) {
    const std::string text = on_host.bytes.value_or("");
    const mode_t mode = on_host.entry.is_file() ? on_host.entry.mode : usual_mode;
    const git::Config edited(after);
    const git::Values changes = git::difference(git::Config(before).values(), edited.values());
    if (!edited.is_valid || changes.size() > most_changed_keys)
        return {text, {{Version::of_text(after, mode)}}};

    const git::Values old = git::Config(text).values();
    git::Values accepted;
    // Twice, since a branch may name a remote that is only accepted further down.
    for (int pass = 0; pass < 2; ++pass) {
        git::Values known = old;
        known.insert(accepted.begin(), accepted.end());
        for (const auto& [key, values] : changes) {
            const bool is_there = old.contains(key) ? old.at(key) == values : values.empty();
            // A worktree's file is read on top of the common one, so nothing in it is new.
            const bool may_pass = file.name() == "config" || git::is_plain_preference(key);
            if (is_there || (may_pass && (git::is_harmless(key, values, old, known) ||
                                          names_own_working_tree(file, key, values, old, plan))))
                accepted[key] = values;
        }
    }
    ConfigMerge merge{git::with_values(text, accepted)};
    std::vector<std::string> others;
    for (const auto& [key, values] : changes) {
        if (!accepted.contains(key)) others.push_back(key.str());
    }
    // Were the host's text to end in a backslash or a mistake, our lines would read as something else.
    const bool is_as_meant =
        git::difference(old, git::Config(merge.accepted).values()).size() <= accepted.size();
    if (!is_as_meant) merge.accepted = text;
    if (!others.empty() || !is_as_meant) {
        merge.held = {Version::of_text(git::with_values(text, changes), mode), Concern::host_executed,
                      fmt::to_string(fmt::join(others, ", "))};
    }
    return merge;
}

DivertedConfig::DivertedConfig(Path file, std::string copy, std::string shown)
    : file_(std::move(file)),
      copy_(std::move(copy)),
      in_copy_(std::move(shown)),
      on_host_(read_version(file_).bytes.value_or("")) {}

/// Under git's own lock, and in place: a new file would not have the sandbox's mount on it.
bool DivertedConfig::write_to_host(const std::string& expected, const std::string& text) const {
    const Tree& host = host_tree();
    const Fd folder = host.open(in_host_tree(file_.parent()), O_PATH | O_DIRECTORY);
    const std::string lock_name = fmt::format("{}.lock", file_.name());
    const Fd lock = open_at(folder.get(), lock_name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (!lock) return false;
    // The lock holds the text first, in case the disk is full or we are killed.
    const Fd config =
        try_write_all(lock.get(), text) ? host.open(in_host_tree(file_), O_RDWR | O_NONBLOCK) : Fd();
    const bool is_written = config && read_all(config.get()) == expected &&
                            pwrite(config.get(), text.data(), text.size(), 0) == std::ssize(text) &&
                            ftruncate(config.get(), std::ssize(text)) == 0;
    unlinkat(folder.get(), lock_name.c_str(), 0);
    return is_written;
}

void DivertedConfig::exchange(const Tree& scratch, const Plan& plan, bool hides_credentials,
                              HeldWrites& held) {
    const Version copy = read_version(scratch, copy_);
    const Version host = read_version(file_);
    if (!copy.bytes || !host.bytes) return;
    const auto shown = [&](const std::string& text) {
        return git::Config(hides_credentials ? git::config_without_credentials(text) : text).values();
    };
    const git::Values from_host =
        *host.bytes == on_host_ ? git::Values() : git::difference(shown(on_host_), shown(*host.bytes));
    on_host_ = *host.bytes;

    if (*copy.bytes != in_copy_) {
        ConfigMerge merge = merge_config(file_, host, in_copy_, *copy.bytes, plan);
        if (merge.accepted == on_host_ || write_to_host(on_host_, merge.accepted)) {
            on_host_ = merge.accepted;
        } else if (!merge.held) {
            merge.held = {Version::of_text(merge.accepted, host.entry.mode)};
        }
        if (merge.held) held.add(file_, std::move(*merge.held));
    }
    in_copy_ = *copy.bytes;
    if (from_host.empty()) return;
    const std::string updated = git::with_values(in_copy_, from_host);
    put_on_scratch(scratch, copy_, Version::of_text(updated, copy.entry.mode));
    in_copy_ = updated;
}

}  // namespace agentbox::quarantine
