#include <fmt/format.h>

#include "policy/bindings.hpp"
#include "policy/settings_text.hpp"

namespace agentbox {
namespace {

bool goes_up(std::string_view path) {
    return contains(split(path, '/'), "..");
}

void require_in_home(const std::string& path) {
    if (!path.starts_with("~/") || Path(path.substr(1)).is_root() || goes_up(path))
        fail("'{}' is not in the home folder; start it with ~/, and leave out '..'", path);
}

void require_in_home_or_etc(const std::string& path) {
    if (!path.starts_with("/etc/") || goes_up(path)) require_in_home(path);
}

void require_program_name(const std::string& name) {
    if (name.empty() || name.find('/') != std::string::npos)
        fail("'{}' is not the name of a program; leave out its folder", name);
}

std::vector<std::string> words_of(std::string_view text) {
    std::vector<std::string> words;
    const std::string one_line = replaced(text, "\n", " ");
    for (const std::string_view word : split(one_line, ' ')) {
        if (!trim(word).empty()) words.emplace_back(trim(word));
    }
    return words;
}

SettingsFile parse_settings_file(const Record& record) {
    const std::vector<std::string_view> fields{"path", "keep", "drop", "defaults", "overrides"};
    for (const auto& [name, text] : record) bind::index_of_choice(name, fields);
    const auto field = [&](const char* name) { return record.contains(name) ? record.at(name) : ""; };
    SettingsFile file{field("path"), words_of(field("keep")), words_of(field("drop")), field("defaults"),
                      field("overrides")};
    require_in_home_or_etc(file.path);
    check_settings_text(file.path, file.defaults);
    check_settings_text(file.path, file.overrides);
    return file;
}

Record to_record(const SettingsFile& file) {
    Record record{{"path", file.path},
                  {"keep", fmt::format("{}", fmt::join(file.keep, " "))},
                  {"drop", fmt::format("{}", fmt::join(file.drop, " "))},
                  {"defaults", file.defaults},
                  {"overrides", file.overrides}};
    std::erase_if(record, [](const auto& field) { return field.second.empty(); });
    return record;
}

/// A later entry takes the place of an earlier one for the same path.
Binding settings_files() {
    return {ValueType::records,
            [](Policy& policy, const Value& value, const Origin&) {
                for (const Record& record : std::get<std::vector<Record>>(value)) {
                    SettingsFile file = parse_settings_file(record);
                    std::erase_if(policy.agent.settings,
                                  [&](const SettingsFile& earlier) { return earlier.path == file.path; });
                    policy.agent.settings.push_back(std::move(file));
                }
            },
            [](const Policy& policy) {
                std::vector<Record> records;
                for (const SettingsFile& file : policy.agent.settings) records.push_back(to_record(file));
                return Value(records);
            }};
}

Binding moved_paths() {
    return {ValueType::table,
            [](Policy& policy, const Value& value, const Origin&) {
                for (const auto& [usual, place] : std::get<Record>(value)) {
                    require_in_home(usual);
                    if (!place.starts_with('$'))
                        fail("'{}' must start with a variable, as in $NAME/file", place);
                    policy.agent.moved[usual] = place;
                }
            },
            [](const Policy& policy) { return Value(policy.agent.moved); }};
}

void require_worktree_folder(const std::string& path) {
    if (path != ".claude/worktrees" && path != ".gemini/worktrees")
        fail("'{}' is not an agent's folder of worktrees; write .claude/worktrees or .gemini/worktrees",
             path);
}

}  // namespace

std::vector<Option> agent_options() {
    return {
        {"agent.home_per_project",
         {},
         "give each workspace a lasting HOME of its own",
         bind::boolean(FIELD(agent.home_per_project))},
        {"agent.programs",
         {},
         "show these programs of your PATH, with their packages",
         bind::list(FIELD(agent.programs), require_program_name)},
        {"agent.installations",
         {},
         "show such a folder whole if one of those programs lies in it",
         bind::list(FIELD(agent.installations), require_in_home)},
        {"agent.show",
         {},
         "show these files and folders of your home in HOME, read-only",
         bind::list(FIELD(agent.show), require_in_home)},
        {"agent.settings", {}, "copy these JSON or TOML files in, without their secrets", settings_files()},
        {"agent.moved", {}, "the variables that move those paths on the host", moved_paths()},
        {"agent.worktrees",
         {},
         "let git worktrees be made in these folders of the project",
         bind::list(FIELD(agent.worktrees), require_worktree_folder)},
    };
}

}  // namespace agentbox
