#pragma once

#include "plan/stored_image.hpp"

namespace agentbox::image {

struct Listing {
    std::vector<StoredImage> images;
    std::map<std::string, std::string> unreadable;  ///< the reason, by name
};

Listing list_images(const Host& host);

std::string as_text(const Listing& listing);
std::string as_json(const Listing& listing);
std::string as_json(const StoredImage& image);

}  // namespace agentbox::image
