#include "workspace/records.hpp"

#include <sys/stat.h>

#include <boost/json.hpp>

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

std::string line_of(const json::object& object) {
    return json::serialize(object) + '\n';
}

template <typename Decode>
auto decode_line(std::string_view line, Decode decode) {
    try {
        json::parse_options options;
        options.allow_invalid_utf8 = true;
        return decode(json::parse(line, {}, options).as_object());
    } catch (const Error&) {
        throw;
    } catch (const std::exception&) {  // Boost.JSON throws several kinds, none with a text for users
        fail("a record is damaged");
    }
}

std::string text_of(const json::value& value) {
    return std::string(std::string_view(value.as_string()));
}

std::string path_of(const json::value& value) {
    std::string path = text_of(value);
    if (!relative::is_well_formed(path)) fail("'{}' is not a path within the workspace", path);
    return path;
}

FileTime time_of(const json::value& value) {
    return FileTime(std::chrono::nanoseconds(value.to_number<int64_t>()));
}

template <typename Enum, typename Names>
Enum enum_of(const json::value& value, const Names& names) {
    const auto found = std::find(names.begin(), names.end(), text_of(value));
    if (found == names.end()) fail("'{}' is unknown to this version", text_of(value));
    return static_cast<Enum>(found - names.begin());
}

json::object encode_node(const Node& node) {
    json::object object{{"kind", name_of(node.kind)}};
    if (node.exists() && !node.is_symlink()) object["mode"] = node.mode;
    if (node.is_symlink()) object["target"] = node.target;
    if (node.is_special()) object["device"] = node.device;
    if (node.is_file()) {
        object["size"] = node.size;
        object["modified_ns"] = node.modified.time_since_epoch().count();
    }
    if (node.stored_at) object["stored_at"] = *node.stored_at;
    return object;
}

Node decode_node(const json::object& object) {
    Node node{enum_of<NodeKind>(object.at("kind"), node_kind_names)};
    if (node.exists() && !node.is_symlink()) node.mode = object.at("mode").to_number<mode_t>() & ALLPERMS;
    if (node.is_symlink()) node.target = text_of(object.at("target"));
    if (node.is_special()) node.device = object.at("device").to_number<dev_t>();
    if (node.is_file()) {
        node.size = object.at("size").to_number<uint64_t>();
        node.modified = time_of(object.at("modified_ns"));
    }
    if (const json::value* stored_at = object.if_contains("stored_at"))
        node.stored_at = stored_at->to_number<uint64_t>();
    return node;
}

json::object encode_change(const std::string& path, const Change& change) {
    json::array concerns;
    for (const Concern concern : change.concerns) concerns.emplace_back(name_of(concern));
    json::object object{{"path", path},
                        {"before", encode_node(change.before)},
                        {"after", encode_node(change.after)},
                        {"host_changed", change.host_changed},
                        {"concerns", concerns},
                        {"held", change.held}};
    if (change.mask_source) object["mask_source"] = *change.mask_source;
    return object;
}

Changes::value_type decode_change(const json::object& object) {
    const std::string path = path_of(object.at("path"));
    Change change{decode_node(object.at("before").as_object()), decode_node(object.at("after").as_object()),
                  object.at("host_changed").as_bool()};
    for (const json::value& concern : object.at("concerns").as_array())
        change.concerns.insert(enum_of<Concern>(concern, concern_names));
    change.held = object.at("held").as_bool();
    if (const json::value* source = object.if_contains("mask_source")) change.mask_source = path_of(*source);
    const bool lacks_content = change.after.is_file() && !change.after.stored_at && !change.is_left_out();
    if (path.empty() || lacks_content || (change.held && change.concerns.empty()))
        fail("a record is damaged");
    return {path, change};
}

}  // namespace

std::string encode_manifest(const RunSummary& summary, const Changes& changes) {
    json::object first{{"version", changes_format_version},
                       {"id", summary.id},
                       {"workspace", summary.workspace.str()},
                       {"command", summary.command},
                       {"kept_ns", summary.kept.time_since_epoch().count()},
                       {"changes", summary.change_count},
                       {"held", summary.held_count},
                       {"content_size", summary.content_size}};
    if (summary.expires) first["expires_ns"] = summary.expires->time_since_epoch().count();
    if (summary.project) first["project"] = summary.project->str();
    if (summary.started_in) first["started_in"] = summary.started_in->str();
    if (summary.git_folder) first["git_folder"] = summary.git_folder->str();
    if (!summary.profiles.empty())
        first["profiles"] = json::array(summary.profiles.begin(), summary.profiles.end());
    if (summary.id_length == git::sha256_length) first["sha256"] = true;
    std::string manifest = line_of(first);
    for (const auto& [path, change] : changes) manifest += line_of(encode_change(path, change));
    return manifest;
}

std::string encode_listing(RunSummary summary, Changes changes) {
    summary.change_count = changes.size();
    for (auto& entry : changes) {
        Change& change = entry.second;
        summary.held_count += change.held ? 1 : 0;
        if (!change.after.is_file() || change.is_left_out()) continue;
        change.after.stored_at = summary.content_size;
        summary.content_size += change.after.size;
    }
    return encode_manifest(summary, changes);
}

RunSummary decode_summary(std::string_view manifest) {
    return decode_line(manifest.substr(0, manifest.find('\n')), [](const json::object& object) {
        const int version = object.at("version").to_number<int>();
        if (version < 1 || version > changes_format_version)
            fail("the format is version {}, and this agentbox reads up to version {}", version,
                 changes_format_version);
        RunSummary summary{.id = text_of(object.at("id")),
                           .workspace = Path(text_of(object.at("workspace"))),
                           .command = text_of(object.at("command")),
                           .kept = time_of(object.at("kept_ns")),
                           .change_count = object.at("changes").to_number<uint64_t>(),
                           .held_count = object.at("held").to_number<uint64_t>(),
                           .content_size = object.at("content_size").to_number<uint64_t>()};
        if (const json::value* expires = object.if_contains("expires_ns"))
            summary.expires = time_of(*expires);
        const auto folder = [&](std::string_view key) {
            return object.contains(key) ? std::optional(Path(text_of(object.at(key)))) : std::nullopt;
        };
        summary.project = folder("project");
        summary.started_in = folder("started_in");
        summary.git_folder = folder("git_folder");
        if (const json::value* profiles = object.if_contains("profiles")) {
            for (const json::value& file : profiles->as_array()) summary.profiles.push_back(text_of(file));
        }
        if (object.contains("sha256")) summary.id_length = git::sha256_length;
        return summary;
    });
}

Changes decode_changes(std::string_view manifest) {
    const uint64_t expected = decode_summary(manifest).change_count;
    const std::vector<std::string_view> lines = split(manifest, '\n');
    Changes changes;
    for (size_t i = 1; i < lines.size(); ++i) changes.insert(decode_line(lines[i], decode_change));
    if (changes.size() != expected) fail("{} of {} records are there", changes.size(), expected);
    return changes;
}

std::string encode_record(const JournalRecord& record) {
    json::object object{{"path", record.path}};
    if (record.mode) object["mode"] = *record.mode;
    return line_of(object);
}

JournalRecord decode_record(std::string_view line) {
    return decode_line(line, [](const json::object& object) {
        JournalRecord record{path_of(object.at("path"))};
        if (const json::value* mode = object.if_contains("mode")) record.mode = mode->to_number<mode_t>();
        return record;
    });
}

}  // namespace agentbox
