#include "image/entry.hpp"

#include <unistd.h>

#include <memory>

#include "core/base/error.hpp"

namespace agentbox::image {

Chunks chunks_of(int file, std::string name) {
    constexpr size_t size = size_t{128} << 10;
    const std::shared_ptr<char[]> buffer = std::make_unique_for_overwrite<char[]>(size);
    return [file, buffer, name = std::move(name)] {
        const ssize_t count = retry_on_eintr([&] { return read(file, buffer.get(), size); });
        return std::string_view(buffer.get(), check(count, "read", name));
    };
}

void drain(const Chunks& chunks) {
    while (!chunks().empty()) {
    }
}

}  // namespace agentbox::image
