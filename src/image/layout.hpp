#pragma once

// Reads the JSON of an OCI image layout, or of a `docker save` archive.

#include "image/platform.hpp"
#include "plan/root.hpp"

namespace agentbox::image {

/// Which image to take, where a source holds several.
struct Choice {
    Platform platform = own_platform();
    std::string reference;  ///< empty if there must be only one
};

struct Layer {
    std::string file;            ///< in the layout
    std::string digest;          ///< of that file; `docker save` gives none
    std::string content_digest;  ///< of the tar archive in it
};

struct Contents {
    std::string digest;  ///< of the configuration, which pins the content of every layer
    std::map<std::string, std::string> environment;
    std::vector<Layer> layers;  ///< the lowest first
};

/// Nothing if `folder` is neither kind of layout. Each piece of JSON is checked against its digest.
std::optional<Contents> read_layout(const FilesInRoot& folder, const Choice& choice);
/// A regular file of the layout. Its symlinks, which `docker save` makes, do not lead out.
Fd open_in_layout(const FilesInRoot& folder, const std::string& name);

}  // namespace agentbox::image
