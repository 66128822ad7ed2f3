#include "gate/confined/http/inflater.hpp"

#include "gate/confined/failure.hpp"

namespace agentbox::gate {

Inflater::Inflater() {
    constexpr int either_header = 32;  // zlib tells gzip from deflate by itself
    if (inflateInit2(&stream_, MAX_WBITS + either_header) != Z_OK) throw std::bad_alloc();
}

void Inflater::feed(std::string bytes) {
    input_ = std::move(bytes);
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
}

std::string Inflater::next() {
    constexpr uInt piece_size = 32 * 1024;
    std::string piece(piece_size, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = piece_size;
    do {
        const int outcome = inflate(&stream_, Z_SYNC_FLUSH);
        if (outcome == Z_STREAM_END) {
            inflateReset(&stream_);  // another gzip member may follow
        } else if (outcome != Z_OK && outcome != Z_BUF_ERROR) {
            throw Failure(Status::bad_gateway, "the response's compression is damaged");
        }
    } while (stream_.avail_in > 0 && stream_.avail_out > 0);
    piece.resize(piece_size - stream_.avail_out);
    return piece;
}

}  // namespace agentbox::gate
