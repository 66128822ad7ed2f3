#pragma once

#include "plan/plan.hpp"
#include "quarantine/version.hpp"

namespace agentbox::quarantine {

/// A writable mask, as it lies on the sandbox's scratch space.
class MaskFile {
public:
    /// The plan outlives them.
    static std::vector<MaskFile> all_in(const Plan& plan);

    const Path& host_path() const { return mount_.source; }
    bool is_git_config() const;
    /// Since we last asked, and only if that showed the command less than the host's file holds.
    bool was_read(const Tree& scratch) const;
    /// The command has deleted it, or moved it away.
    bool is_gone(const Tree& scratch) const { return !scratch.inspect(locate(scratch)).is_file(); }
    /// What the host's file would become by the command's write, if there is one since we last asked.
    std::optional<Version> take_write(const Tree& scratch, FileTime settled = FileTime::max());

private:
    MaskFile(const Plan& plan, size_t index);
    std::string locate(const Tree& scratch) const;

    const Mount& mount_;
    std::string own_name_;
    std::optional<std::string> name_in_place_;
    std::string last_content_;
};

}  // namespace agentbox::quarantine
