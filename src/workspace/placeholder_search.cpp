#include "workspace/placeholder_search.hpp"

#define ZLIB_CONST
#include <archive.h>
#include <zlib.h>

#include <array>
#include <cstring>
#include <functional>
#include <memory>

#include "core/base/error.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view zip_entry = "PK\3\4";
constexpr std::string_view signatures[] = {zip_entry, "\x1f\x8b\x08", "\x28\xb5\x2f\xfd",
                                           "\xfd"
                                           "7zXZ\0"sv,
                                           "BZh"};

using Block = std::array<char, size_t{64} << 10>;
/// Returns whether it wants more.
using Consume = std::function<bool(std::string_view)>;

size_t find(std::string_view bytes, std::string_view wanted, size_t from = 0) {
    const void* found = memmem(bytes.data() + from, bytes.size() - from, wanted.data(), wanted.size());
    return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - bytes.data();
}

/// libarchive's reader of zip would bring a library of ciphers into every start.
void unpack_zip_entry(std::string_view entry, const Consume& consume) {
    constexpr size_t method = 8;
    constexpr size_t name_length = 26;
    constexpr size_t extra_length = 28;
    constexpr size_t header_size = 30;
    const auto number_at = [&](size_t at) {
        return size_t{static_cast<uint8_t>(entry[at])} | size_t{static_cast<uint8_t>(entry[at + 1])} << 8;
    };
    if (entry.size() < header_size || number_at(method) != Z_DEFLATED) return;
    entry.remove_prefix(
        std::min(entry.size(), header_size + number_at(name_length) + number_at(extra_length)));

    z_stream stream{.next_in = reinterpret_cast<const Bytef*>(entry.data()),
                    .avail_in = static_cast<uInt>(entry.size())};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail("there is no memory to unpack a file");
    const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
    Block block;
    for (int status = Z_OK; status == Z_OK;) {
        stream.next_out = reinterpret_cast<Bytef*>(block.data());
        stream.avail_out = block.size();
        status = inflate(&stream, Z_NO_FLUSH);
        if (!consume({block.data(), block.size() - stream.avail_out})) return;
    }
}

void unpack_stream(std::string_view bytes, const Consume& consume) {
    const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
    for (const auto support :
         {archive_read_support_filter_gzip, archive_read_support_filter_zstd, archive_read_support_filter_xz,
          archive_read_support_filter_bzip2, archive_read_support_format_raw}) {
        if (!reader || support(reader.get()) != ARCHIVE_OK) fail("cannot unpack a file");
    }
    archive_entry* entry = nullptr;
    // With one filter, which only reads the memory, the signature was a coincidence.
    if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK ||
        archive_filter_count(reader.get()) < 2 ||
        archive_read_next_header(reader.get(), &entry) != ARCHIVE_OK)
        return;
    Block block;
    for (la_ssize_t count = 0; (count = archive_read_data(reader.get(), block.data(), block.size())) > 0;) {
        if (!consume({block.data(), static_cast<size_t>(count)})) return;
    }
}

}  // namespace

bool has_packed_data(std::string_view bytes) {
    return any_of(signatures, [&](std::string_view signature) {
        return find(bytes, signature) != std::string_view::npos;
    });
}

void PlaceholderSearch::spend(uint64_t bytes) {
    if (bytes > budget_) fail("there is too much compressed data to search");
    budget_ -= bytes;
}

bool PlaceholderSearch::finds_in(std::string_view bytes, int depth) {
    constexpr int deepest = 4;
    constexpr size_t most_held = size_t{64} << 20;
    constexpr uint64_t cost_of_a_try = 4096;
    if (find(bytes, mask_placeholder) != std::string_view::npos) return true;
    if (depth == deepest) return false;
    for (const std::string_view signature : signatures) {
        for (size_t at = 0; (at = find(bytes, signature, at)) != std::string_view::npos; ++at) {
            spend(cost_of_a_try);
            std::string unpacked;
            bool is_found = false;
            (signature == zip_entry ? unpack_zip_entry : unpack_stream)(
                bytes.substr(at), [&](std::string_view block) {
                    spend(block.size());
                    if (unpacked.append(block).size() < most_held) return true;
                    is_found = finds_in(unpacked, depth + 1);
                    // The halves overlap, so that an inner stream is whole in one of them.
                    unpacked.erase(0, most_held / 2);
                    return !is_found;
                });
            if (is_found || finds_in(unpacked, depth + 1)) return true;
        }
    }
    return false;
}

}  // namespace agentbox
