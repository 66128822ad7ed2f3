#pragma once

// Registries, with their logins, mirrors and signature policy, are skopeo's business.

#include "image/import.hpp"

namespace agentbox::image {

/// Without "docker://". Throws unless it could be a registry's reference.
std::string parse_reference(std::string_view text);
/// Throws with the package to install.
Path find_skopeo(const Host& host);
/// Makes `folder` an OCI layout of the request's image.
void download(const Path& skopeo, const ImportRequest& request, const Path& folder, Progress& progress);

}  // namespace agentbox::image
