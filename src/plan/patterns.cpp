#include "plan/patterns.hpp"

#include <re2/re2.h>

#include <boost/beast/core/detail/base64.hpp>
#include <climits>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox::ecosystems {

std::vector<Path> Finder::find(const Path& base, std::string_view pattern, std::string_view skip) {
    std::vector<Path> found;
    walk(base, FileKind::directory, split(pattern, '/'), skip, found);
    return found;
}

const std::vector<DirEntry>& Finder::list(const Path& folder) {
    const auto [known, is_new] = listings_.try_emplace(folder);
    if (is_new) {
        known->second = files_.list(folder);
        std::ranges::sort(known->second, {}, &DirEntry::name);
    }
    return known->second;
}

FileKind Finder::kind_in(const Path& folder, std::string_view name) const {
    const auto listing = listings_.find(folder);
    if (listing == listings_.end()) return files_.info(folder / name).kind;
    const auto entry = std::ranges::lower_bound(listing->second, name, {}, &DirEntry::name);
    return entry != listing->second.end() && entry->name == name ? entry->kind : FileKind::missing;
}

void Finder::walk(const Path& path, FileKind kind, Parts parts, std::string_view skip,
                  std::vector<Path>& found) {
    if (kind == FileKind::missing) return;
    if (parts.empty()) return found.push_back(path);
    const std::string_view part = parts.front();
    const Parts rest = parts.subspan(1);
    if (part == "..") return walk(path.parent(), FileKind::directory, rest, skip, found);
    if (kind != FileKind::directory || part.size() > NAME_MAX) return;
    if (part.find_first_of("*?[") == std::string_view::npos)
        return walk(path / part, kind_in(path, part), rest, skip, found);
    // A lockfile has thousands of entries to look for, in a folder of thousands.
    const std::string_view start = part.substr(0, part.find_first_of("*?[\\"));
    const std::vector<DirEntry>& entries = list(path);
    for (const DirEntry& entry :
         std::span(std::ranges::lower_bound(entries, start, {}, &DirEntry::name), entries.end())) {
        if (!entry.name.starts_with(start)) break;
        if (part != "**") {
            if (name_matches(part, entry.name)) walk(path / entry.name, entry.kind, rest, skip, found);
        } else if (entry.kind == FileKind::directory && !name_matches(skip, entry.name)) {
            walk(path / entry.name, entry.kind, parts, skip, found);
        }
    }
    if (part == "**") walk(path, kind, rest, skip, found);
}

Regex::Regex(const std::string& pattern) {
    RE2::Options options(RE2::Latin1);
    options.set_log_errors(false);
    compiled_ = std::make_unique<RE2>("(?m)" + pattern, options);
    if (!compiled_->ok()) fail("an ecosystem's pattern '{}' is wrong: {}", pattern, compiled_->error());
}

Regex::~Regex() = default;

std::string Regex::quote(const std::string& text) {
    return RE2::QuoteMeta(text);
}

bool Regex::occurs_in(std::string_view text) const {
    return RE2::PartialMatch({text.data(), text.size()}, *compiled_);
}

std::vector<Words> Regex::matches(std::string_view text, size_t most) const {
    std::vector<Words> all;
    std::vector<re2::StringPiece> groups(compiled_->NumberOfCapturingGroups() + 1);
    size_t start = 0;
    while (start < text.size() && all.size() < most &&
           compiled_->Match({text.data(), text.size()}, start, text.size(), RE2::UNANCHORED, groups.data(),
                            static_cast<int>(groups.size()))) {
        Words& match = all.emplace_back();
        for (const re2::StringPiece& group : std::span(groups).subspan(1))
            match.emplace_back(group.begin(), group.end());
        start = std::max<size_t>(start + 1, groups[0].data() + groups[0].size() - text.data());
    }
    return all;
}

std::string with_groups(std::string text, const Words& groups) {
    for (size_t i = 0; i < groups.size(); ++i) text = replaced(text, fmt::format("{{{}}}", i + 1), groups[i]);
    return text;
}

bool is_plain_name(const std::string& text) {
    return text.find_first_of(std::string_view("*?[\\{$\0", 7)) == std::string::npos &&
           text.find("..") == std::string::npos && text.size() < NAME_MAX;
}

std::string with_capital_mark(const std::string& name, const std::string& mark) {
    if (mark.empty()) return name;
    std::string stored;
    for (const char each : name)
        stored += each >= 'A' && each <= 'Z' ? mark + lower_case({&each, 1}) : std::string(1, each);
    return stored;
}

std::string base64_to_hex(const std::string& text) {
    std::vector<unsigned char> bytes(text.size());
    bytes.resize(boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size()).first);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string clean_text(std::string text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    if (text.find('\r') != std::string::npos) std::erase(text, '\r');
    return text;
}

std::string read_text(const FileView& files, const Path& file) {
    return clean_text(files.read_large(file).value_or(""));
}

}  // namespace agentbox::ecosystems
