#pragma once

#include "image/layout.hpp"
#include "image/meter.hpp"
#include "plan/stored_image.hpp"

namespace agentbox::image {

struct ImportRequest {
    std::string name;
    std::string source;
    Choice choice;
    SizeLimits limits;
    bool is_registry_insecure = false;
};

/// The source is a folder, a tarball, an OCI layout or a `docker save` archive; "-" is an archive on stdin.
StoredImage import_image(const Host& host, const ImportRequest& request);
/// The source is a registry's reference.
StoredImage pull_image(const Host& host, const ImportRequest& request);

}  // namespace agentbox::image
