#pragma once

#include "plan/stored_image.hpp"

namespace agentbox::image {

/// A tree that is being made. It is locked, so that no sweep takes it, and is no image until it is published.
struct NewTree {
    Path folder;
    Fd lock;

    Path root() const { return folder / image_store::root; }
    /// For downloads and outer archives.
    Path work() const { return folder / "work"; }
};

/// Changes the caller's images; plan/stored_image.hpp has the format. Any number of processes may, at once.
class Store {
public:
    explicit Store(const Host& host);
    Store(const Store&) = delete;
    /// Sweeps, which also removes the tree of an import that failed.
    ~Store() { sweep(); }

    const Path& folder() const { return folder_; }

    NewTree begin();
    /// Gives `tree` its name, in one step. An image that had the name lasts while sandboxes use it.
    void publish(const NewTree& tree, const std::string& name, const ImageRecord& record);
    void remove(const std::string& name);

private:
    /// Deletes each tree that has no name, no importer and no sandbox.
    void sweep() const noexcept;
    /// Held while names change, or a tree is not yet locked. Empty if there is no store.
    Fd lock() const;

    const Host& host_;
    Path folder_;
};

}  // namespace agentbox::image
