#pragma once

#include "workspace/originals.hpp"
#include "workspace/places.hpp"

namespace agentbox {

/// Whose rights over the workspace a root caller's sandbox has.
std::optional<Owner> sandbox_user_of(const Plan& plan);

/// One folder of the host's, and the overlay or copy that takes the sandbox's writes to it.
class Layer {
public:
    Layer(const Plan& plan, Path path, Excluded covered, FileTime started);
    Layer(const Layer&) = delete;

    void attach(Fd writes) { writes_ = std::move(writes); }
    Differences compare(uint64_t most_changes, const Excluded& skipped) const;
    void note_applied(const Changes& changes, ContentSource& source);
    std::map<Path, FileTime> take_merged() { return std::exchange(merged_, {}); }

    int start_saving_originals(bool listens);
    bool list_host();
    void save_originals();
    void begin_command();

    bool is_overlay() const { return layout_ == Comparison::Layout::upper_layer; }
    const Path& path() const { return path_; }
    Tree writes() const { return Tree(writes_.get(), Tree::Modes::override); }
    const Tree* host_tree() const { return host_ ? &*host_ : nullptr; }
    int writes_folder() const { return writes_.get(); }
    int host_folder() const { return folder_.get(); }

private:
    bool was_merged(const std::string& path, const Change& change, const Entry& on_host,
                    ContentSource& source) const;
    void settle_index(Changes& changes) const;
    void mark_deleted_on_host(Changes& changes) const;

    Path path_;
    Comparison::Layout layout_;
    Excluded covered_;
    FileTime started_;
    Fd folder_;
    Fd writes_;
    std::optional<Tree> host_;
    std::optional<Snapshot> snapshot_;
    Applied applied_;
    std::map<Path, FileTime> merged_;
    std::optional<Originals> originals_;
    std::string index_;  ///< the repository's, if it lies here
    Fd index_at_start_;  ///< git replaces that file and never writes to it, so this stays as it was
    Path index_path_;
    std::string place_in_repository_;
};

}  // namespace agentbox
