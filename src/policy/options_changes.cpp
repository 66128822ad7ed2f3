// The table's rows for what becomes of the command's writes.

#include "policy/bindings.hpp"

namespace agentbox {
namespace {

/// The first colon divides, so only DEST may hold one.
Export parse_export(const std::string& item, const Origin& origin) {
    const size_t colon = item.find(':');
    if (colon == std::string::npos || colon == 0 || colon + 1 == item.size())
        fail("'{}' is not of the form PATH:DEST, such as dist:./dist", item);
    std::string path = item.substr(0, colon);
    const bool is_from_file = origin.folder.empty();
    if (is_from_file && !path.starts_with('/') && path != "~" && !path.starts_with("~/"))
        path = "/workspace/" + path;
    return {path, origin.anchor(item.substr(colon + 1))};
}

std::string format_export(const Export& wanted) {
    return wanted.path + ":" + wanted.destination;
}

}  // namespace

std::vector<Option> changes_options() {
    const auto keep = [](const std::string&) { return Setting{"workspace.on_exit", std::string("keep")}; };
    const auto apply = [](const std::string&) { return Setting{"workspace.on_exit", std::string("apply")}; };
    return {
        {"workspace.on_exit",
         {{"--keep", "", keep}, {"--apply", "", apply}},
         "keep the changes for `agentbox changes`, or apply them on exit code 0",
         bind::choice(FIELD(changes.on_exit), {"discard", "keep", "apply"})},
        {"workspace.export",
         {{"--export", "PATH:DEST"}},
         "copy a file or folder out when the command ends",
         bind::list_of(FIELD(changes.exports), parse_export, format_export)},
        {"changes.hold_findings",
         {},
         "do not apply files that the output scan reports until you name them",
         bind::boolean(FIELD(changes.hold_findings))},
        {"changes.max_size",
         {},
         "maximum size of one run's changes, and of each export",
         bind::limit(FIELD(changes.max_size), parse_size)},
        {"changes.max_files",
         {},
         "maximum number of paths in one run's changes, and in each export",
         bind::limit(FIELD(changes.max_files), parse_count)},
        {"changes.max_age",
         {},
         "age at which you are reminded of kept changes",
         bind::limit(FIELD(changes.max_age), parse_duration)},
        {"changes.max_total",
         {},
         "maximum size of all kept changes; once full, no more are kept",
         bind::limit(FIELD(changes.max_total), parse_size)},
    };
}

}  // namespace agentbox
