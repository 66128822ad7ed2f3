#pragma once

#include "workspace/places.hpp"
#include "workspace/selection.hpp"

namespace agentbox {

/// The folders of a sandbox that can be read after it has ended.
enum class Area { workspace, tmp, home };

/// One --export, with both ends settled before the command can have touched either.
struct PlannedExport {
    std::string written;  ///< PATH:DEST, for messages
    Area area = Area::workspace;
    Path top;            ///< of the area, inside
    std::string source;  ///< from the top of the area
    Excluded covered;    ///< in the area
    Path destination;    ///< free of symlinks
    bool goes_into_destination = false;
    bool is_written_as_folder = false;  ///< PATH can mean nothing else
};

/// Throws for an export that cannot work.
PlannedExport plan_export(const Export& wanted, const Plan& plan, const Policy& policy, const Host& host);

/// The same for `agentbox cp`, which names its target as cp(1) does. `destination` is absolute.
PlannedExport plan_copy_out(const std::string& source, const std::string& destination, const Plan& plan,
                            const Policy& policy, const Host& host);
/// Whether `path` is written to mean a folder's contents, as in "src/.".
bool means_contents(std::string_view path);

struct ExportOutcome {
    Changes changes;  ///< by their paths inside the destination
    Selection selection;
    Path folder;           ///< where those paths start
    bool is_whole = true;  ///< false if something was left out, or the one thing asked for was held back
};

struct ExportMode {
    bool is_rehearsal = false;                             ///< copies nothing
    std::function<bool(const Changes&)> may_be_cut_short;  ///< if so, no file of the host's is replaced
};

/// Copies out of `area` by the rules of an apply. It replaces files, and removes nothing. Throws.
ExportOutcome run_export(const PlannedExport& planned, const Tree& area, const WorkspacePlan& workspace,
                         const Policy& policy, const Host& host, const ExportMode& mode = {});

}  // namespace agentbox
