#include "git/objects.hpp"

// The EVP interface would start OpenSSL's providers, which takes longer than a sandbox does.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

#include "sys/text.hpp"

namespace agentbox::git {

bool is_object_id(std::string_view text) {
    return (text.size() == sha1_length || text.size() == sha256_length) &&
           text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

ObjectId id_from_bytes(std::string_view raw) {
    ObjectId id;
    for (const unsigned char byte : raw) id += fmt::format("{:02x}", byte);
    return id;
}

std::string raw_hash_of(std::string_view object, size_t id_length) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    if (id_length == sha1_length) {
        SHA_CTX context;
        SHA1_Init(&context);
        SHA1_Update(&context, object.data(), object.size());
        SHA1_Final(digest.data(), &context);
    } else {
        SHA256_CTX context;
        SHA256_Init(&context);
        SHA256_Update(&context, object.data(), object.size());
        SHA256_Final(digest.data(), &context);
    }
    return {digest.begin(), digest.begin() + id_length / 2};
}

ObjectId id_of(std::string_view type, std::string_view content, size_t id_length) {
    return id_from_bytes(
        raw_hash_of(fmt::format("{} {}{}{}", type, content.size(), '\0', content), id_length));
}

bool is_checkout_of(std::string_view content, const ObjectId& blob) {
    return id_of("blob", content, blob.size()) == blob ||
           id_of("blob", replaced(content, "\r\n", "\n"), blob.size()) == blob;
}

std::vector<ObjectId> linked_objects(std::string_view object, std::string_view field) {
    std::vector<ObjectId> ids;
    for (const std::string_view line : split(object.substr(0, object.find("\n\n")), '\n')) {
        const size_t space = line.find(' ');
        if (line.substr(0, space) == field && is_object_id(line.substr(space + 1)))
            ids.emplace_back(line.substr(space + 1));
    }
    return ids;
}

std::optional<TreeEntry> find_in_tree(std::string_view tree, std::string_view name, size_t id_length) {
    // Each entry is the mode, a space, the name, a NUL and the id's bytes.
    const size_t id_size = id_length / 2;
    for (size_t end = 0; (end = tree.find('\0')) != std::string_view::npos && tree.size() > end + id_size;) {
        const std::string_view label = tree.substr(0, end);
        if (label.substr(label.find(' ') + 1) == name && !label.starts_with("120000"))
            return TreeEntry{id_from_bytes(tree.substr(end + 1, id_size)), label.starts_with("100755")};
        tree.remove_prefix(end + 1 + id_size);
    }
    return std::nullopt;
}

}  // namespace agentbox::git
