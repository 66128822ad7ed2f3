#pragma once

// The two kinds of pattern in an ecosystem's file: globs over paths, and regular expressions over text.

#include <memory>

#include "host/host.hpp"
#include "plan/ecosystem.hpp"

namespace re2 {
class RE2;
}

namespace agentbox::ecosystems {

/// Matches globs, and lists each folder once. It follows no symlink, though the last component may be one.
class Finder {
public:
    explicit Finder(const FileView& files) : files_(files) {}

    /// "**" stands for any number of folders whose names do not match `skip`.
    std::vector<Path> find(const Path& base, std::string_view pattern, std::string_view skip = {});
    const std::vector<DirEntry>& list(const Path& folder);

private:
    using Parts = std::span<const std::string_view>;
    void walk(const Path& path, FileKind kind, Parts parts, std::string_view skip, std::vector<Path>& found);
    FileKind kind_in(const Path& folder, std::string_view name) const;

    const FileView& files_;
    std::map<Path, std::vector<DirEntry>> listings_;
};

/// RE2's syntax, over bytes. ^ and $ match at each line.
class Regex {
public:
    explicit Regex(const std::string& pattern);
    ~Regex();

    static std::string quote(const std::string& text);
    bool occurs_in(std::string_view text) const;
    /// The groups of each match, up to the `most`th.
    std::vector<Words> matches(std::string_view text, size_t most = SIZE_MAX) const;

private:
    std::unique_ptr<re2::RE2> compiled_;
};

/// Replaces {1}, {2} and so on.
std::string with_groups(std::string text, const Words& groups);
/// What a project's file says becomes part of a path, where it must be neither a glob nor a way up.
bool is_plain_name(const std::string& text);
/// Go writes "A" as "!a", for filesystems that fold case. An empty `mark` changes nothing.
std::string with_capital_mark(const std::string& name, const std::string& mark);
std::string base64_to_hex(const std::string& text);
/// Without a byte-order mark or carriage returns.
std::string clean_text(std::string text);
/// The clean text of a file that the project has no say in. Empty if there is none, or a symlink on the way.
std::string read_text(const FileView& files, const Path& file);

}  // namespace agentbox::ecosystems
