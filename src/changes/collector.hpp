#pragma once

#include "lifecycle/result.hpp"
#include "workspace/collect.hpp"
#include "workspace/export.hpp"

namespace agentbox {

/// The command has run, so this is no refusal; but a script must not go on as if its output had arrived.
void report_undelivered(Result& result, const std::string& message);
void add_findings(Result& result, const Changes& changes, const std::string& folder);
std::string count_of_changes(size_t count);
/// Leaves out the build products, and then the largest files. False if it came to those.
bool make_sources_fit(Changes& changes, Sources& sources, uint64_t room);

/// Gathers a sandbox's changes, to keep them or to say that they are lost.
class ChangesCollector {
public:
    /// All outlive it.
    struct Parts {
        const Plan& plan;
        const Policy& policy;
        const ChangesPolicy& limits;
        const Host& host;
        const Baseline& baseline;
        const Fd& scratch;
    };
    explicit ChangesCollector(const Parts& parts)
        : parts_(parts), sources_(sources_of(parts.plan, parts.host)) {}

    /// Keeps all, or failing that the sources. Returns how many changes that was. Throws.
    size_t keep(const std::string& command, Result& result);
    /// Throws unless `keep` would keep everything. The sandbox may be running.
    void rehearse();
    /// Lists the changes if the result is reported, and names those that a user would miss. Throws.
    void discard(const std::vector<PlannedExport>& exports, Result& result);

private:
    uint64_t most_changes() const { return parts_.limits.max_files.value_or(UINT64_MAX); }
    /// What a run may keep of its sources although others have filled the store since it began.
    uint64_t allowance() const {
        constexpr uint64_t share = 128;
        return parts_.limits.max_total ? parts_.limits.max_total->count / share : UINT64_MAX;
    }
    void add_mask_writes(Baseline::Found& found);
    OpenChangedFile opener(const Baseline::Found& found) const;
    void review(Baseline::Found& found);
    void store(Baseline::Found& found, const std::string& command, const std::string& id);

    Parts parts_;
    Sources sources_;
    uint64_t room_ = UINT64_MAX;                      ///< on the disk, once that has proved small
    std::map<std::string, std::string> mask_writes_;  ///< what each masked file would then hold on the host
};

}  // namespace agentbox
