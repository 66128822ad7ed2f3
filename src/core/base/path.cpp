#include "core/base/path.hpp"

#include <algorithm>
#include <cstring>

namespace agentbox {

Path::Path(std::string_view text) {
    append(text);
}

void Path::append(std::string_view relative) {
    while (!relative.empty()) {
        const std::string_view part = relative.substr(0, relative.find('/'));
        relative.remove_prefix(std::min(part.size() + 1, relative.size()));
        if (part == "..") {
            text_.resize(std::max<size_t>(text_.rfind('/'), 1));
        } else if (!part.empty() && part != ".") {
            if (!is_root()) text_ += '/';
            text_ += part;
        }
    }
}

Path Path::operator/(std::string_view tail) const {
    Path joined = tail.starts_with('/') ? Path() : *this;
    joined.append(tail);
    return joined;
}

Path Path::parent() const {
    Path parent;
    parent.text_.assign(text_, 0, std::max<size_t>(text_.rfind('/'), 1));
    return parent;
}

std::string_view Path::name() const {
    return std::string_view(text_).substr(text_.rfind('/') + 1);
}

bool Path::contains(const Path& other) const {
    // Planning asks this of every pair of mounts, and most pairs differ in these first tests.
    const size_t size = text_.size();
    const char* const others = other.text_.data();
    if (size == 1) return true;
    if (other.text_.size() < size || (other.text_.size() > size && others[size] != '/')) return false;
    return std::memcmp(others, text_.data(), size) == 0;
}

std::string_view Path::below(const Path& ancestor) const {
    const size_t skipped = ancestor.is_root() ? 1 : ancestor.text_.size() + 1;
    return std::string_view(text_).substr(std::min(skipped, text_.size()));
}

}  // namespace agentbox
