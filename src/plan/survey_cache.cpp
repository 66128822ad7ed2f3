#include "plan/survey_cache.hpp"

#include "core/base/error.hpp"
#include "plan/resolve.hpp"

namespace agentbox::survey_cache {

std::string field(char kind, std::string_view text) {
    return kind + std::string(text) + '\0';
}

std::string_view take_until(std::string_view& text, std::string_view end) {
    const std::string_view taken = text.substr(0, text.find(end));
    text.remove_prefix(std::min(text.size(), taken.size() + end.size()));
    return taken;
}

void require_few_folders(size_t count, const Path& top) {
    constexpr size_t most_folders = 500'000;
    if (count <= most_folders) return;
    fail(
        "{} has more than {} folders to search for secret files; start in one project, or name it with "
        "--workspace",
        top, most_folders);
}

File::File(const Host& host, const FileView& files, const Path& top, std::string_view suffix) {
    const std::string name =
        fmt::format("{}/surveys/{}{}", host.own.state, host.files->info(top).inode, suffix);
    path_ = resolve(*host.files, name).path;
    // Another build of agentbox may look for other names.
    const FileInfo self = host.executable ? host.files->info(*host.executable) : FileInfo();
    version_ = fmt::format("agentbox survey 3 {} {}", self.size, self.changed.time_since_epoch().count());
    stored_ = files.read_large(path_).value_or("");
    // With the length, since a row that is missing would not be looked for.
    std::string_view rest = stored_;
    const bool is_ours = take_until(rest, "\n") == version_;
    const std::string_view length = take_until(rest, "\n");
    start_ = stored_.size() - (is_ours && length == std::to_string(rest.size()) ? rest.size() : 0);
}

std::pair<Path, std::string> File::with(std::string_view rows) const {
    return {path_, fmt::format("{}\n{}\n{}", version_, rows.size(), rows)};
}

}  // namespace agentbox::survey_cache
