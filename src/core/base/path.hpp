#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace agentbox {

/// An absolute path with no ".", ".." or doubled slash. It is only text: nothing here touches a disk.
class Path {
public:
    Path() = default;
    /// A relative `text` is taken from the root.
    explicit Path(std::string_view text);

    /// Appends `tail`, unless that is absolute.
    Path operator/(std::string_view tail) const;
    /// In place, and below this path even if `relative` starts with a slash.
    void append(std::string_view relative);
    Path parent() const;
    std::string_view name() const;
    bool is_root() const { return text_.size() == 1; }

    /// True for the path itself and everything below it, by whole components.
    bool contains(const Path& other) const;
    /// What follows `ancestor`, with no leading slash; empty for the ancestor itself.
    std::string_view below(const Path& ancestor) const;
    /// Where this path is once `from` is moved to `to`.
    Path rebased(const Path& from, const Path& to) const { return to / below(from); }

    const std::string& str() const { return text_; }
    const char* c_str() const { return text_.c_str(); }

    bool operator==(const Path& other) const { return text_ == other.text_; }
    /// A folder sorts before its contents.
    bool operator<(const Path& other) const { return text_ < other.text_; }

private:
    std::string text_ = "/";
};

}  // namespace agentbox

template <>
struct fmt::formatter<agentbox::Path> : fmt::formatter<fmt::string_view> {
    auto format(const agentbox::Path& path, format_context& context) const {
        return formatter<fmt::string_view>::format(path.str(), context);
    }
};
