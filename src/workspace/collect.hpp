#pragma once

// From what the comparison found to changes that are fit to keep.

#include "workspace/baseline.hpp"

namespace agentbox {

/// The changes outside the folders of build products, each of which is named as left out. If it `keeps`
/// them, so is each ignored folder. If those are still too many, the largest new folders go too, and after
/// that the list is cut short.
Baseline::Found find_sources(const Baseline& baseline, Sources& sources, uint64_t most_changes, bool keeps);

/// The masked file whose mask the command has moved or copied to `path`, if that is beyond doubt and `path`
/// would be masked in turn.
std::optional<std::string> find_mask_source(const std::string& path, const Tree& writes, const Plan& plan);

/// Reviews them as changes to the plan's workspace.
void review_found(Baseline::Found& found, const OpenChangedFile& open_changed, Sources& sources,
                  const Plan& plan, const Policy& policy, const ChangesPolicy& limits, const Host& host);

/// For the plan's workspace.
Sources sources_of(const Plan& plan, const Host& host);

}  // namespace agentbox
