#pragma once

// Registries, with their logins, mirrors and signature policy, are skopeo's business.

#include "image/import.hpp"

namespace agentbox::image {

/// Without "docker://". Throws unless it could be a registry's reference.
std::string parse_reference(std::string_view text);
/// Throws with the package to install.
Path find_skopeo(const Host& host);

class Skopeo {
public:
    Skopeo(const Host& host, const Confine& confine)
        : host_(host), confine_(confine), program_(find_skopeo(host)) {}

    /// Gives an OCI layout of the request's image, below the new `folder`, which is all that skopeo can
    /// write.
    Path download(const ImportRequest& request, const Path& folder, Progress& progress) const;

private:
    const Host& host_;
    const Confine& confine_;
    Path program_;
};

}  // namespace agentbox::image
