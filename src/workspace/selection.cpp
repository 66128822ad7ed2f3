#include "workspace/selection.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

using Paths = std::set<std::string>;

template <typename Visit>
void for_each_below(const Changes& changes, const std::string& folder, Visit visit) {
    auto below = changes.lower_bound(folder.empty() ? "" : folder + '/');
    for (; below != changes.end() && relative::contains(folder, below->first); ++below) visit(below->first);
}

struct Request {
    Paths wanted;
    Paths lifted;
};

void add_named(Request& request, const Changes& changes, const std::string& name) {
    const auto own = changes.find(name);
    bool matches = own != changes.end();
    // To ask for a held folder's removal is to ask for that of all in it.
    const bool lifts_below = matches && own->second.removes_folder() && own->second.held;
    if (matches) {
        request.wanted.insert(name);
        request.lifted.insert(name);
    }
    for_each_below(changes, name, [&](const std::string& path) {
        matches = true;
        request.wanted.insert(path);
        const Change& change = changes.at(path);
        const bool is_history = change.held && *change.concerns.begin() == Concern::history;
        if (lifts_below || (is_history && relative::name(name) == ".git")) request.lifted.insert(path);
    });
    if (!matches && !name.empty()) fail("no change is kept for {}; see `agentbox changes list ID`", name);
    for (std::string folder = relative::parent(name); !folder.empty(); folder = relative::parent(folder)) {
        const auto above = changes.find(folder);
        if (above == changes.end() || !above->second.makes_folder()) continue;
        request.wanted.insert(folder);
        request.lifted.insert(folder);
    }
}

Request request_for(const Changes& changes, const std::vector<std::string>& named) {
    Request request;
    if (named.empty()) add_named(request, changes, "");
    for (const std::string& name : named) add_named(request, changes, name);
    return request;
}

}  // namespace

bool Selection::lacks_content() const {
    return any_of(held, [](const Holds::value_type& hold) { return is_left_out(hold.second); });
}

bool leave_aside(Changes& changes, const std::string& path) {
    std::vector<std::string> paths{path};
    for_each_below(changes, path, [&](const std::string& below) { paths.push_back(below); });
    for (std::string folder = relative::parent(path); !folder.empty(); folder = relative::parent(folder)) {
        if (changes.contains(folder) && changes.at(folder).removes_folder()) paths.push_back(folder);
    }
    size_t count = 0;
    for (const std::string& each : paths) count += changes.erase(each);
    return count > 0;
}

Changes without(Changes changes, const std::vector<std::string>& excluded) {
    for (const std::string& path : excluded)
        (void)request_for(changes, {path});  // a typo must not let it through
    for (const std::string& path : excluded) leave_aside(changes, path);
    return changes;
}

Changes select_for_viewing(const Changes& changes, const std::vector<std::string>& named) {
    Changes shown;
    for (const std::string& path : request_for(changes, named).wanted) shown.emplace(path, changes.at(path));
    return shown;
}

Selection select(const Changes& changes, const std::vector<std::string>& named) {
    const Request request = request_for(changes, named);

    Selection selection;
    Paths blocked_folders;  // made or removed by a change that stays behind, and their contents with them
    for (const std::string& path : request.wanted) {
        const Change& change = changes.at(path);
        const bool waits = blocked_folders.contains(relative::parent(path));
        const bool is_held = change.is_left_out() || (change.held && !request.lifted.contains(path));
        if (!waits && !is_held) {
            selection.chosen.emplace(path, change);
            continue;
        }
        if (is_held) selection.held.emplace(path, *change.concerns.begin());
        if (change.makes_folder() || change.removes_folder()) blocked_folders.insert(path);
    }
    // A folder cannot go while something in it stays.
    for (const auto& [path, concern] : selection.held) {
        for (std::string folder = relative::parent(path); !folder.empty();
             folder = relative::parent(folder)) {
            const auto above = selection.chosen.find(folder);
            if (above != selection.chosen.end() && above->second.removes_folder())
                selection.chosen.erase(above);
        }
    }
    return selection;
}

std::vector<std::string> describe_holds(const Holds& held) {
    constexpr size_t most_named = 30;
    constexpr size_t longest_path = 300;
    std::vector<std::string> lines;
    for (const auto& [path, concern] : held) {
        if (concern == Concern::history) continue;  // told as a whole
        if (lines.size() == most_named) {
            lines.push_back(fmt::format("held back {} more", held.size() - most_named));
            break;
        }
        lines.push_back(fmt::format("{} {}{}: {}", is_left_out(concern) ? "left out" : "held back",
                                    path.substr(0, longest_path), path.size() > longest_path ? "..." : "",
                                    explain(concern)));
    }
    return lines;
}

}  // namespace agentbox
