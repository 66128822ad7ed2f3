#include "workspace/placeholder_search.hpp"

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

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

using Block = std::array<char, size_t{64} << 10>;
/// Returns whether it wants more.
using Consume = std::function<bool(std::string_view)>;

size_t find(std::string_view bytes, std::string_view wanted, size_t from = 0) {
    const void* found = memmem(bytes.data() + from, bytes.size() - from, wanted.data(), wanted.size());
    return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - bytes.data();
}

void require_memory(bool has_it) {
    if (!has_it) fail("there is not enough memory to unpack a file");
}

// Each of these unpacks one stream, and returns how many bytes it has read. libarchive would go on to what
// follows the stream, and drop its last output if that is something else, such as the rest of a tarball.

/// For the libraries that copy zlib's interface. `step` returns whether the stream goes on.
template <typename Stream, typename Step>
size_t pump(Stream& stream, std::string_view bytes, const Consume& consume, Step step) {
    stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(bytes.data()));
    stream.avail_in = static_cast<unsigned>(bytes.size());
    Block block;
    for (bool goes_on = true; goes_on;) {
        stream.next_out = reinterpret_cast<decltype(stream.next_out)>(block.data());
        stream.avail_out = block.size();
        goes_on = step() && stream.avail_out == 0;
        if (!consume({block.data(), block.size() - stream.avail_out})) break;
    }
    return bytes.size() - stream.avail_in;
}

size_t inflate_all(std::string_view bytes, const Consume& consume, int window_bits) {
    z_stream stream{};
    require_memory(inflateInit2(&stream, window_bits) == Z_OK);
    const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
    return pump(stream, bytes, consume, [&] { return inflate(&stream, Z_NO_FLUSH) == Z_OK; });
}

size_t unpack_zip_entry(std::string_view entry, const Consume& consume) {
    constexpr size_t method = 8;
    constexpr size_t name_length = 26;
    constexpr size_t extra_length = 28;
    constexpr size_t header_size = 30;
    const auto number_at = [&](size_t at) {
        return size_t{static_cast<uint8_t>(entry[at])} | size_t{static_cast<uint8_t>(entry[at + 1])} << 8;
    };
    if (entry.size() < header_size || number_at(method) != Z_DEFLATED) return 0;
    entry.remove_prefix(
        std::min(entry.size(), header_size + number_at(name_length) + number_at(extra_length)));
    return inflate_all(entry, consume, -MAX_WBITS);
}

size_t unpack_gzip(std::string_view bytes, const Consume& consume) {
    constexpr int with_gzip_header = 16;
    return inflate_all(bytes, consume, MAX_WBITS + with_gzip_header);
}

size_t unpack_xz(std::string_view bytes, const Consume& consume) {
    constexpr uint64_t most_memory = uint64_t{256} << 20;
    lzma_stream stream{};
    require_memory(lzma_stream_decoder(&stream, most_memory, 0) == LZMA_OK);
    const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> ending(&stream, lzma_end);
    return pump(stream, bytes, consume, [&] {
        const lzma_ret status = lzma_code(&stream, LZMA_RUN);
        require_memory(status != LZMA_MEM_ERROR && status != LZMA_MEMLIMIT_ERROR);
        return status == LZMA_OK;
    });
}

size_t unpack_bzip2(std::string_view bytes, const Consume& consume) {
    bz_stream stream{};
    require_memory(BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK);
    const std::unique_ptr<bz_stream, int (*)(bz_stream*)> ending(&stream, BZ2_bzDecompressEnd);
    return pump(stream, bytes, consume, [&] { return BZ2_bzDecompress(&stream) == BZ_OK; });
}

size_t unpack_zstd(std::string_view bytes, const Consume& consume) {
    const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
    require_memory(stream != nullptr);
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    Block block;
    for (bool goes_on = true; goes_on;) {
        ZSTD_outBuffer output{block.data(), block.size(), 0};
        const size_t wanted = ZSTD_decompressStream(stream.get(), &output, &input);
        goes_on = consume({block.data(), output.pos}) && wanted != 0 && ZSTD_isError(wanted) == 0 &&
                  output.pos == output.size;
    }
    return input.pos;
}

struct Format {
    std::string_view signature;
    size_t (*unpack)(std::string_view, const Consume&);
};
constexpr Format formats[] = {{"PK\3\4", unpack_zip_entry},
                              {"\x1f\x8b\x08", unpack_gzip},
                              {"\x28\xb5\x2f\xfd", unpack_zstd},
                              {"\3757zXZ\0"sv, unpack_xz},
                              {"BZh", unpack_bzip2}};

}  // namespace

bool has_packed_data(std::string_view bytes) {
    return any_of(formats, [&](const Format& format) {
        return find(bytes, format.signature) != std::string_view::npos;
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
    for (const auto& [signature, unpack] : formats) {
        for (size_t at = 0; (at = find(bytes, signature, at)) != std::string_view::npos; ++at) {
            spend(cost_of_a_try);
            std::string unpacked;
            bool is_found = false;
            const size_t read = unpack(bytes.substr(at), [&](std::string_view block) {
                spend(block.size());
                if (unpacked.append(block).size() < most_held) return true;
                is_found = finds_in(unpacked, depth + 1);
                // The halves overlap, so that an inner stream is whole in one of them.
                unpacked.erase(0, most_held / 2);
                return !is_found;
            });
            if (is_found || finds_in(unpacked, depth + 1)) return true;
            spend(read);
        }
    }
    return false;
}

}  // namespace agentbox
