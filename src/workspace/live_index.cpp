// One side is the sandbox's, so nothing is decoded: the two are only compared, piece by piece.
// gitformat-index(5) has the layout.

#include "workspace/live_index.hpp"

#include <cstddef>

#include "git/index.hpp"

namespace agentbox {
namespace {

size_t number(std::string_view big_endian) {
    size_t value = 0;
    for (const char byte : big_endian) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
}

class IndexPair {
public:
    IndexPair(std::string_view first, std::string_view second, size_t hash_size)
        : first_(first), second_(second), hash_size_(hash_size) {}

    bool is_alike() {
        if (!first_.starts_with("DIRC") || !match(12)) return false;
        const size_t version = number_before(8, 4);
        for (size_t left = number_before(4, 4); left > 0; --left) {
            if (!match_entry(version)) return false;
        }
        return is_whole(first_) && is_whole(second_);
    }

private:
    bool match_entry(size_t version) {
        constexpr size_t has_more_flags = 0x4000;
        const size_t start = at_;
        at_ += 24;  // times, device and inode
        if (!match(4)) return false;
        at_ += 12;  // owner and size
        if (!match(hash_size_ + 2)) return false;
        if ((number_before(2, 2) & has_more_flags) != 0 && !match(2)) return false;
        // From version 4 on, a number says how much of the last name is reused.
        for (bool goes_on = version >= 4; goes_on; goes_on = number_before(1, 1) >= 0x80) {
            if (!match(1)) return false;
        }
        const size_t end_of_name = first_.find('\0', at_);
        if (end_of_name == std::string_view::npos || !match(end_of_name + 1 - at_)) return false;
        return version >= 4 || match((8 - (at_ - start) % 8) % 8);
    }

    /// The extensions are caches, except that a split index has its entries elsewhere.
    bool is_whole(std::string_view index) const {
        size_t at = at_;
        for (; at + 8 + hash_size_ <= index.size(); at += 8 + number(index.substr(at + 4, 4))) {
            if (index.substr(at, 4) == "link") return false;
        }
        return at + hash_size_ == index.size();
    }

    bool match(size_t size) {
        const size_t start = at_;
        at_ += size;
        return at_ <= first_.size() && at_ <= second_.size() &&
               first_.substr(start, size) == second_.substr(start, size);
    }

    size_t number_before(size_t distance, size_t size) const {
        return number(first_.substr(at_ - distance, size));
    }

    std::string_view first_;
    std::string_view second_;
    size_t hash_size_;
    size_t at_ = 0;
};

}  // namespace

std::optional<std::string> without_caches(std::string_view index, size_t id_length) {
    const auto extensions = git::read_index(index, id_length, [](const git::IndexEntry&) { return true; });
    if (!extensions) return std::nullopt;
    constexpr size_t header_size = 8;
    std::string kept(index.substr(0, index.size() - extensions->size()));
    for (std::string_view rest = *extensions; rest.size() >= header_size + id_length / 2;) {
        const std::string_view extension = rest.substr(0, header_size + number(rest.substr(4, 4)));
        if (extension[0] < 'A' || extension[0] > 'Z') kept += extension;
        rest.remove_prefix(extension.size());
    }
    if (kept.size() + id_length / 2 == index.size()) return std::nullopt;
    return kept + git::raw_hash_of(kept, id_length);
}

bool stage_the_same(std::string_view first, std::string_view second) {
    constexpr size_t sha1_size = 20;
    constexpr size_t sha256_size = 32;
    return IndexPair(first, second, sha1_size).is_alike() || IndexPair(first, second, sha256_size).is_alike();
}

}  // namespace agentbox
