#pragma once

#include "policy/changes.hpp"
#include "quarantine/version.hpp"

namespace agentbox::quarantine {

/// Writes that a writable workspace did not take. They are kept like any run's changes, with a hold on each.
class HeldWrites {
public:
    struct Write {
        Version version;
        Concern concern = Concern::host_executed;
        std::string detail;  ///< which part of the file, if not all
        Fd large_file;       ///< where `version` lacks the bytes
    };

    void add(const Path& path, Write write) { writes_.insert_or_assign(path, std::move(write)); }
    const std::map<Path, Write>& writes() const { return writes_; }

    /// Stores them under `id`, as changes to the host's files as they are now. Gives the lines that say so.
    std::vector<std::string> keep(const std::string& id, const Path& workspace, const Host& host,
                                  const ChangesPolicy& policy) const;
    /// Where they cannot be kept: leaves each beside its file, under a name that nothing executes.
    std::vector<std::string> set_aside() const;

private:
    std::map<Path, Write> writes_;
};

}  // namespace agentbox::quarantine
