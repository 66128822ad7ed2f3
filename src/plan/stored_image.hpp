#pragma once

// The image store's format, and how to read it. image/store.hpp writes it.
//
//   images/NAME              a symlink to .trees/ID, so that one rename publishes or replaces an image
//   images/.trees/ID/record  JSON, with the format's version
//   images/.trees/ID/root/   the files; a sandbox that uses them holds a shared flock on this folder

#include "host/host.hpp"

namespace agentbox {

namespace image_store {
constexpr const char* folder = "images";
constexpr const char* trees = ".trees";
constexpr const char* record = "record";
constexpr const char* root = "root";

/// The name of an image's symlink, and back.
std::string link_name(std::string name);
std::string image_name(std::string link);
}  // namespace image_store

struct ImageRecord {
    std::string source;
    std::string digest;    ///< of the image's configuration; empty for a folder or a plain tarball
    int64_t imported = 0;  ///< seconds since 1970
    uint64_t bytes = 0;
    uint64_t entries = 0;
    std::map<std::string, std::string> environment;
};

struct StoredImage {
    std::string name;
    Path root;  ///< free of symlinks
    ImageRecord record;
};

/// Throws if it would be too large to read back.
std::string to_json(const ImageRecord& record);
/// Sorted.
std::vector<std::string> stored_image_names(const FileView& files, const OwnFolders& own);
/// Throws if there is no such image, or it cannot be read.
StoredImage find_image(const FileView& files, const OwnFolders& own, const std::string& name);

}  // namespace agentbox
