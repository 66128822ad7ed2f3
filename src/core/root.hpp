#pragma once

#include <functional>

#include "core/handles.hpp"
#include "core/root_parts.hpp"
#include "core/tree_builder.hpp"

namespace agentbox {

/// Builds the sandbox's root in a new mount namespace. The steps are called in this order.
class Root {
public:
    /// Opens the host's paths, while this process still has the caller's right to reach them.
    explicit Root(const Spec& spec);
    /// Runs the plan's mounts. Adds the scratch folders to `handover`.
    void build(Handover& handover, const std::function<std::vector<Fd>()>& wait_for_idmapped_trees);
    int descriptor() const { return root_.get(); }
    Fd take_image_lock() { return parts_.take_lock(); }

private:
    void run(const Mount& mount, Fd source, TreeBuilder& builder);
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
    void hand_over_folder(protocol::Role role, int folder, const char* name = ".");

    const Spec& spec_;
    std::vector<Fd> sources_;  ///< beside spec_.mounts
    RootParts parts_;
    Handover* handover_ = nullptr;
    Fd scratch_;
    Fd root_;

    std::vector<Path> masked_in_place_;  ///< closed folders, in place of what they hold
    Fd blank_file_;
    Fd blank_folder_;
};

}  // namespace agentbox
