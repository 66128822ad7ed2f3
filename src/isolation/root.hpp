#pragma once

#include <atomic>
#include <functional>

#include "isolation/furnish.hpp"
#include "isolation/root_parts.hpp"

namespace agentbox {

/// Builds the sandbox's root in a new mount namespace. The steps are called in this order.
class Root {
public:
    /// Opens the host's paths, while this process still has the caller's right to reach them.
    explicit Root(const Plan& plan);
    /// Runs the plan's mounts. Adds the scratch folders to `offer`.
    void build(Offer& offer, const std::function<std::vector<Fd>()>& wait_for_idmapped_trees);
    int descriptor() const { return root_.get(); }
    Fd take_image_lock() { return parts_.take_lock(); }
    /// Makes the root read-only, moves into it, and lets go of the host's.
    void enter();

private:
    void run(const Mount& mount, Fd source, Furnisher& furnisher);
    void run_independent();
    void take_idmapped(std::vector<Fd> trees);
    std::string scratch_name_of(const Mount& mount) const;
    Fd new_scratch_folder(const std::string& name, mode_t mode);
    Fd make_scratch(const Mount& mount);
    Fd make_overlay(const Mount& mount, const Fd& lower);
    Fd make_copy(const Mount& mount, const Fd& original);
    void cover(const Mount& mount);
    Fd make_cover(const Mount& mount, const Fd& place);
    Fd make_mask(const Mount& mount, const struct stat& original);
    Fd open_inside(const Path& path) const;
    void offer_folder(protocol::Role role, int folder, const char* name = ".");

    const Plan& plan_;
    std::vector<Fd> sources_;  ///< beside plan_.mounts
    RootParts parts_;
    Offer* offer_ = nullptr;
    Fd scratch_;
    Fd root_;
    std::atomic<size_t> next_independent_ = 0;

    std::vector<Path> masked_in_place_;  ///< closed folders, in place of what they hold
    Fd blank_file_;
    Fd blank_folder_;
};

}  // namespace agentbox
