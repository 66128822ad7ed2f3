#pragma once

#include <functional>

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

/// The files that a downloader may use. No path leads through a symlink, and a readable one may be missing.
struct Reach {
    std::vector<Path> readable;
    Path writable;
};
/// Runs in the downloader's process, just before it is executed.
using Confine = std::function<void(const Reach&)>;

/// The source is a folder, a tarball, an OCI layout or a `docker save` archive; "-" is an archive on stdin.
StoredImage import_image(const Host& host, const ImportRequest& request);
/// The source is a registry's reference.
StoredImage pull_image(const Host& host, const ImportRequest& request, const Confine& confine);

}  // namespace agentbox::image
