#include "plan/project_record.hpp"

#include "plan/resolve.hpp"
#include "plan/write_log.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view version = "agentbox project 1";
constexpr std::string_view repository_field = "repository ";
constexpr std::string_view tracked_field = "tracked ";
constexpr std::string_view index_field = "index ";
constexpr std::string_view checked_field = "checked ";

Path record_path(const Host& host, const FileInfo& folder) {
    return resolve(*host.files, fmt::format("{}/projects/{}", host.own.state, folder.inode)).path;
}

}  // namespace

ProjectRecord::ProjectRecord(const Host& host, const Path& folder)
    : path(record_path(host, host.files->info(folder))), stored(host.files->read(path)) {
    const std::vector<std::string_view> fields =
        stored ? split(*stored, '\0') : std::vector<std::string_view>();
    if (fields.empty() || fields.front() != version) return;  // it then vouches for nothing
    for (const std::string_view field : fields) {
        if (field.starts_with(tracked_field)) tracked.emplace(field.substr(tracked_field.size()));
        if (field.starts_with(index_field)) index = field.substr(index_field.size());
        if (field.starts_with(checked_field)) checked.emplace(field.substr(checked_field.size()));
        if (field.starts_with(repository_field))
            repository = parse_unsigned(field.substr(repository_field.size())).value_or(0);
    }
}

bool ProjectRecord::has_met_sandbox(const Host& host, const Path& folder) {
    const auto exists = [&](const Path& file) { return host.files->info(file).kind != FileKind::missing; };
    for (Path up = folder; !up.is_root(); up = up.parent()) {
        const FileInfo info = host.files->info(up);
        if (exists(record_path(host, info)) || exists(write_log::path_for(host, info))) return true;
    }
    return false;
}

void ProjectRecord::save(Plan& plan) const {
    std::string text = fmt::format("{1}{0}{2}{3}{0}", '\0', version, repository_field, repository);
    for (const std::string& file : tracked) text += fmt::format("{}{}{}", tracked_field, file, '\0');
    if (!checked.empty()) text += fmt::format("{}{}{}", index_field, index, '\0');
    for (const std::string& file : checked) text += fmt::format("{}{}{}", checked_field, file, '\0');
    if (text != stored) plan.records[path] = std::move(text);
}

}  // namespace agentbox
