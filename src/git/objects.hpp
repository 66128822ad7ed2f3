#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox::git {

/// In hexadecimal. Its length tells SHA-1 from SHA-256.
using ObjectId = std::string;
constexpr size_t sha1_length = 40;
constexpr size_t sha256_length = 64;

bool is_object_id(std::string_view text);
ObjectId id_from_bytes(std::string_view raw);
std::string raw_hash_of(std::string_view object, size_t id_length);
/// `type` is "blob", "tree", "commit" or "tag".
ObjectId id_of(std::string_view type, std::string_view content, size_t id_length);
/// Whether a file of this content could have been checked out from `blob`, with either kind of line ending.
bool is_checkout_of(std::string_view content, const ObjectId& blob);

/// The ids in a commit's or tag's header lines of this name, such as "parent".
std::vector<ObjectId> linked_objects(std::string_view object, std::string_view field);

struct TreeEntry {
    ObjectId id;
    bool is_executable = false;
};
/// What a tree lists under `name`, unless that is a symlink.
std::optional<TreeEntry> find_in_tree(std::string_view tree, std::string_view name, size_t id_length);

}  // namespace agentbox::git
