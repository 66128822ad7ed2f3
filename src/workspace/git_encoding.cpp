#include "workspace/git_encoding.hpp"

// The newer EVP interface would load OpenSSL's providers, for a hash that serves only as a name here.
#define OPENSSL_API_COMPAT 10101
#define ZLIB_CONST
#include <openssl/sha.h>
#include <zlib.h>

#include <array>
#include <memory>

#include "core/base/error.hpp"
#include "git/objects.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t bytes_a_line = 52;

bool needs_escape(unsigned char byte) {
    return byte < 0x20 || byte >= 0x7f || byte == '"' || byte == '\\';
}

/// A letter for the length, then five digits for each four bytes.
std::string base85_line(std::string_view bytes) {
    constexpr std::string_view lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    constexpr std::string_view digits =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    std::string line(1, lengths.at(bytes.size() - 1));
    for (size_t at = 0; at < bytes.size(); at += 4) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 4; ++i)
            group = group << 8 | (i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0U);
        std::array<char, 5> encoded{};
        for (auto digit = encoded.rbegin(); digit != encoded.rend(); ++digit, group /= 85)
            *digit = digits[group % 85];
        line.append(encoded.data(), encoded.size());
    }
    return line;
}

}  // namespace

std::string git_quoted(std::string_view name) {
    if (!any_of(name, needs_escape)) return std::string(name);
    std::string quoted = "\"";
    for (const char c : name) {
        if (c == '"' || c == '\\') {
            quoted += {'\\', c};
        } else if (needs_escape(c)) {
            quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
        } else {
            quoted += c;
        }
    }
    return quoted + '"';
}

std::string git_blob_id(const Content& content, size_t id_length) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    const auto hash = [&](auto state, auto start, auto add, auto finish) {
        start(&state);
        const std::string header = fmt::format("blob {}", content.size);
        add(&state, header.c_str(), header.size() + 1);
        content.for_each_block([&](std::string_view block) { add(&state, block.data(), block.size()); });
        finish(digest.data(), &state);
    };
    if (id_length == git::sha256_length) {
        hash(SHA256_CTX{}, SHA256_Init, SHA256_Update, SHA256_Final);
    } else {
        hash(SHA_CTX{}, SHA1_Init, SHA1_Update, SHA1_Final);
    }
    return fmt::format("{:02x}", fmt::join(digest, "")).substr(0, id_length);
}

void git_literal_lines(const Content& content, const std::function<void(std::string_view)>& write_line) {
    z_stream stream{};
    if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK) fail("cannot start to compress: out of memory");
    const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, deflateEnd);
    std::string pending;
    const auto compress = [&](std::string_view input, int flush) {
        stream.next_in = reinterpret_cast<const Bytef*>(input.data());
        stream.avail_in = static_cast<uInt>(input.size());
        do {
            std::array<char, 4096> output;
            stream.next_out = reinterpret_cast<Bytef*>(output.data());
            stream.avail_out = output.size();
            deflate(&stream, flush);
            pending.append(output.data(), output.size() - stream.avail_out);
        } while (stream.avail_out == 0);
        std::string_view rest = pending;
        while (rest.size() >= bytes_a_line || (flush == Z_FINISH && !rest.empty())) {
            write_line(base85_line(rest.substr(0, bytes_a_line)));
            rest.remove_prefix(std::min(rest.size(), bytes_a_line));
        }
        pending.erase(0, pending.size() - rest.size());
    };
    content.for_each_block([&](std::string_view block) { compress(block, Z_NO_FLUSH); });
    compress({}, Z_FINISH);
}

}  // namespace agentbox
