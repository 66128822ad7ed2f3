#include "plan/project.hpp"

#include "sys/text.hpp"

namespace agentbox::ecosystems {
namespace {

// These bound what a start spends on subfolders. A folder's size grows with its entries.
constexpr size_t most_subfolders = 48;
constexpr uint64_t largest_subfolder = 16 << 10;
constexpr std::string_view foreign_folders[] = {".git", "node_modules", "vendor", "target"};

bool has_marker(const EcosystemFile& file, const std::vector<std::string_view>& sorted_names) {
    for (const std::string_view marker : split(file.markers, ' ')) {
        const std::string_view start = marker.substr(0, marker.find('*'));
        for (auto name = std::ranges::lower_bound(sorted_names, start);
             name != sorted_names.end() && name->starts_with(start); ++name) {
            if (name_matches(marker, *name)) return true;
        }
    }
    return false;
}

bool is_name_character(unsigned char each) {
    return std::isalnum(each) != 0 || each == '_';
}

}  // namespace

Project::Project(const Draft& draft) : files_(draft.files), finder_(draft.files) {
    const WorkspacePlan& plan = draft.plan.workspace;
    const Path& top = plan.repository && plan.repository->top.contains(plan.host_path) ? plan.repository->top
                                                                                       : plan.host_path;
    // Started from the home folder, there is no project, and what lies there is the user's own.
    if (!draft.sensitive.covers_a_home(top)) top_ = top;
    if (!draft.workspace) return;

    add_folder(*draft.workspace, draft.workspace_entries);
    std::vector<std::string_view> subfolders;
    for (const DirEntry& entry : draft.workspace_entries) {
        if (entry.kind == FileKind::directory && !entry.name.starts_with('.') &&
            !contains(foreign_folders, entry.name))
            subfolders.emplace_back(entry.name);
    }
    for (Path above = *draft.workspace; above != top;) {
        above = above.parent();
        add_folder(above, finder_.list(above));
    }
    std::ranges::sort(subfolders);
    subfolders.resize(std::min(subfolders.size(), most_subfolders));
    for (const std::string_view name : subfolders) {
        const Path folder = *draft.workspace / name;
        if (draft.files.info(folder).size <= largest_subfolder) add_folder(folder, finder_.list(folder));
    }
    std::ranges::sort(names_);
}

void Project::add_folder(const Path& folder, const std::vector<DirEntry>& entries) {
    folders_.push_back(folder);
    for (const DirEntry& entry : entries) names_.emplace_back(entry.name);
}

bool Project::uses(const EcosystemFile& file) const {
    return !names_.empty() && has_marker(file, names_);
}

std::vector<Path> Project::find(std::string_view pattern) {
    std::vector<Path> found;
    for (const Path& folder : folders_) {
        for (Path& match : finder_.find(folder, pattern)) found.push_back(std::move(match));
    }
    return found;
}

Words Project::read(std::string_view name) {
    Words texts;
    for (const Path& file : find(name)) {
        if (files_left_ == 0) break;
        --files_left_;
        if (files_.info(file).size > bytes_left_) continue;
        std::string text = files_.read_large(file).value_or("");
        text.resize(std::min(text.size(), bytes_left_));  // it may have grown
        bytes_left_ -= text.size();
        texts.push_back(clean_text(std::move(text)));
    }
    return texts;
}

std::vector<Words> Project::search(std::string_view name, const Regex& regex) {
    std::vector<Words> all;
    for (const std::string& text : read(name)) {
        for (Words& groups : regex.matches(text, matches_left_)) {
            all.push_back(std::move(groups));
            --matches_left_;
        }
    }
    return all;
}

bool Project::holds(const Path& path) const {
    return top_ && top_->contains(path);
}

bool Project::has_a_say_in(const Resolved& resolved) const {
    return holds(resolved.path) || any_of(resolved.links, [&](const Path& link) { return holds(link); });
}

const Ecosystem& Project::ecosystem(const EcosystemFile& file) {
    const auto known = parsed_.find(file.name);
    return known != parsed_.end() ? known->second
                                  : parsed_.emplace(file.name, parse_ecosystem(file)).first->second;
}

bool is_a_project(const FileView& files, const Path& folder) {
    const std::vector<DirEntry> entries = files.list(folder);
    std::vector<std::string_view> names;
    names.reserve(entries.size());
    for (const DirEntry& entry : entries) names.emplace_back(entry.name);
    std::ranges::sort(names);
    return contains(names, ".git") || contains(names, ".hg") ||
           any_of(ecosystem_files(), [&](const EcosystemFile& file) { return has_marker(file, names); });
}

UserSettings::UserSettings(const Draft& draft, Project& project, const Ecosystem& ecosystem)
    : draft_(draft), project_(project), ecosystem_(ecosystem) {
    for (const Path& folder : project.folders()) known_["PROJECT"].push_back(folder.str());
    // Not a subfolder's, which the project chooses.
    known_["PROJECT_NAME"] = {lower_case(draft.plan.workspace.host_path.name())};
}

Words UserSettings::expand(const std::string& text,
                           const std::function<std::string(const std::string&)>& escape) {
    size_t start = text.find('$');
    while (start != std::string::npos && !is_name_character(text[start + 1]))
        start = text.find('$', start + 1);
    if (start == std::string::npos) return {text};
    size_t end = start + 1;
    while (is_name_character(text[end])) ++end;

    Words texts;
    const Words tails = expand(text.substr(end), escape);
    for (const std::string& value : values(text.substr(start + 1, end - start - 1))) {
        for (const std::string& tail : tails)
            texts.push_back(
                fmt::format("{}{}{}", text.substr(0, start), escape ? escape(value) : value, tail));
    }
    return texts;
}

std::optional<Path> UserSettings::first_path(const Words& candidates) {
    for (const std::string& candidate : candidates) {
        for (const std::string& text : expand(candidate)) {
            if (text.starts_with('/') || text.starts_with("~/")) return draft_.host.expand(text, Path());
        }
    }
    return std::nullopt;
}

const Words& UserSettings::values(const std::string& name) {
    const auto [known, is_new] = known_.try_emplace(name);
    if (!is_new) return known->second;
    bool is_setting = false;
    for (const UserSetting& setting : ecosystem_.settings) {
        if (setting.name != name) continue;
        is_setting = true;
        read(setting, known->second);
    }
    if (const std::string value = draft_.host.variable(name); !is_setting && !value.empty())
        known->second = {value};
    return known->second;
}

void UserSettings::read(const UserSetting& setting, Words& values) {
    std::string text;
    for (const auto& [name, value] : draft_.host.environment) {
        if (matches_any(setting.variables, name)) text += fmt::format("{}={}\n", name, value);
    }
    for (const std::string& written : setting.files) {
        const auto pattern = first_path({written});
        if (!pattern) continue;
        const Resolved folder = resolve(draft_.files, pattern->parent().str());
        if (!folder.is_folder()) continue;
        for (const Path& match : project_.finder().find(folder.path, pattern->name())) {
            const Resolved file = resolve(draft_.files, match.name(), folder.path);
            is_tainted_ |= project_.has_a_say_in(folder) || project_.has_a_say_in(file);
            if (!is_tainted_) text += read_text(draft_.files, file.path) + '\n';
        }
    }
    if (text.empty()) return;
    for (const Words& groups : Regex(setting.pattern).matches(text)) {
        for (const std::string_view piece : split(groups.at(0), setting.separator[0])) {
            std::string value = replaced(replaced(trim(piece), "${user.home}", "~"), "${HOME}", "~");
            if (value.ends_with('/')) value.pop_back();
            if (value.empty() || contains(values, value)) continue;
            if (setting.except.empty() || !Regex(setting.except).occurs_in(value)) values.push_back(value);
        }
    }
}

bool may_show_unasked(const Draft& draft, const Project& project, const Resolved& found) {
    if (!found.is_folder() && found.info.kind != FileKind::file) return false;
    const bool is_shared_temporary = (found.info.mode & S_ISVTX) != 0;
    if (is_shared_temporary || is_kernel_path(found.path) || Path("/dev").contains(found.path)) return false;
    if (draft.sensitive.objection(found.path) || draft.sensitive.is_own_state(found.path)) return false;
    // The workspace's own mode decides what shows of it, even when that is nothing.
    return !project.has_a_say_in(found);
}

}  // namespace agentbox::ecosystems
