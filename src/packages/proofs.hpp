#pragma once

#include "packages/generation.hpp"
#include "plan/project_cache.hpp"

namespace agentbox::packages {

/// Links into `generation` those of the user's packages whose checksums the lockfiles have. A project can
/// name any package, but only someone who has had it knows its checksum. A later call with the same lockfiles
/// looks only for what was missing.
void add_proven_packages(const FileView& files, const ProjectCache& cache, const Generation& generation);

}  // namespace agentbox::packages
