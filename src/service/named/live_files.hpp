#pragma once

// The client's side of a named sandbox's files. Each `connection` comes from `service::open_files`. All
// throw.

#include "workspace/kept_run.hpp"
#include "workspace/live_messages.hpp"

namespace agentbox {

LiveReply ask(const Fd& connection, const LiveRequest& request);

/// The changes at one moment, for reading. It outlasts the connection.
KeptRun take_snapshot(Fd connection, const LiveRequest& request = {LiveRequest::Kind::diff});
using ApplySnapshot = std::function<ApplyOutcome(KeptRun, const std::vector<std::string>& unreviewed)>;
/// Applies all or the named changes as they are now. The sandbox counts later ones from there.
ApplyOutcome apply_live_changes(Fd connection, const ApplySnapshot& apply);

/// One end of a copy: NAME:PATH, or a path on the host.
struct CopyEnd {
    std::optional<std::string> sandbox;
    std::string path;

    /// A colon after a slash is part of a path, so ./a:b is on the host.
    static CopyEnd from(const std::string& written);
};

/// Returns false if something that was asked for stayed behind. Notices go to stderr.
bool copy_files(const CopyEnd& source, const CopyEnd& destination);

}  // namespace agentbox
