#pragma once

#include <memory>
#include <set>

#include "git/objects.hpp"
#include "plan/plan.hpp"
#include "quarantine/version.hpp"

namespace agentbox::quarantine {

/// Tells a file that git has checked out from one that the command made up.
class History {
public:
    /// Notes where the project's branches are, before the command can move them. The arguments outlive it.
    History(const Host& host, const Plan& plan, FileTime start);

    /// Whether a commit from before the start holds `version` at `path`. False also if that cannot be told
    /// within a few seconds.
    bool holds(const Path& path, const Version& version);
    /// Ends the processes that `holds` has started.
    void rest();

private:
    class Reader;
    Reader& reader_for(const Repository& repository);

    const Host& host_;
    const Plan& plan_;
    FileTime start_;
    std::string first_refs_;
    std::map<Path, std::shared_ptr<Reader>> readers_;  ///< by git folder
};

}  // namespace agentbox::quarantine
