#pragma once

#include <tuple>

#include "broker/observed_call.hpp"
#include "plan/allowed_programs.hpp"
#include "plan/inside_files.hpp"
#include "plan/resolve.hpp"
#include "trace/tally.hpp"

namespace agentbox {

/// A use of a file that is going to fail inside. Whether the host could have served it is not known yet.
struct Miss {
    Path inside;  ///< free of symlinks
    Path wanted;  ///< what a grant must cover: the same, or its folder if a name is to change
    Use use = Use::read;
    std::string asked;  ///< the path as it came, if that was another

    bool operator<(const Miss& other) const {
        return std::tie(inside, wanted, use) < std::tie(other.inside, other.wanted, other.use);
    }
};

/// What a sandbox did, as far as its system calls tell. A notification comes before the call, so each outcome
/// is worked out from the sandbox's files and the plan.
///
/// The thread waits while we do that, and could time us. So nothing here looks for a file on the host that
/// the sandbox does not have.
class TraceLog {
public:
    /// Both arguments outlive it.
    TraceLog(const Plan& plan, const FileView& host);

    /// `view` shows the sandbox's files. Returns whether the call starts a program.
    bool note(const ObservedCall& call, const FileView& view);
    /// No more calls will come.
    void close();

    Tally<std::pair<Path, std::vector<std::string>>> programs;
    Tally<std::pair<Path, Use>> files;
    Tally<Miss> misses;
    Tally<std::pair<Path, std::string>> refused_programs;      ///< each with the name that it was called by
    Tally<std::pair<std::string, std::string>> refused_calls;  ///< each with its hint

private:
    /// One thread trying the same name in folder after folder, as shells, loaders and compilers do.
    struct Search {
        std::string name;
        Path last_tried;
        std::vector<Miss> misses;
        std::vector<Miss> folders;  ///< missing ones that the loader has struck off its path
        std::optional<Path> refused;
    };

    void note_read(const ObservedCall& call, const Resolved& found);
    void note_write(const ObservedCall& call, const Resolved& found, const FileView& view);
    bool note_execution(const ObservedCall& call, const Resolved& found, const FileView& view);
    bool may_execute(const Path& path) const;
    void note_absence(const ObservedCall& call, const Resolved& found);
    void note_presence(const ObservedCall& call);
    Search& search_of(const ObservedCall& call);
    void end_search(Search& search);
    void add_miss(const Miss& miss);

    const Plan& plan_;
    InsideFiles planned_;
    ProgramFiles allowed_;
    std::map<pid_t, Search> searches_;
};

}  // namespace agentbox
