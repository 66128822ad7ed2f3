#pragma once

#include "workspace/places.hpp"

namespace agentbox {

/// An overlay's three trees, open. Changes to them are made one name at a time, below a folder that was
/// reached through no symlink and no other mount, and never at a path that a mask or a mount covers.
class LiveOverlay {
public:
    /// Borrows `view`, the top of `mount` as the sandbox sees it.
    LiveOverlay(const Plan& plan, const Mount& mount, int view, int scratch);

    static bool is_whiteout(const Entry& entry);

    Tree view() const { return Tree(view_); }
    Tree upper() const { return Tree(upper_.get()); }
    Tree host() const { return Tree(host_.get()); }

    bool is_covered(std::string path) const;
    bool has_cover_below(const std::string& folder) const;
    bool is_opaque(const std::string& folder) const;
    /// Whether the view of this folder draws on both layers. It cannot begin to while it is in use.
    bool is_merged(const std::string& folder) const;

    /// Drops the upper layer's entry and the kernel's memory of the name, so that the host's shows. A process
    /// that has the old file open keeps it. A folder must be empty.
    void forget(const std::string& path) const;
    void remove_whiteout(const std::string& path) const;
    void make_transparent(const std::string& folder) const;
    /// While a merged folder is open anywhere, all who list it get one listing, until something is written
    /// there.
    void renew_listing(const std::string& folder) const;

private:
    int view_;
    Fd upper_;
    Fd host_;
    Excluded covered_;
    Owner user_;
};

}  // namespace agentbox
