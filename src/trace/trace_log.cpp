#include "trace/trace_log.hpp"

#include <climits>

#include "plan/programs.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Kind = ObservedCall::Kind;

constexpr size_t most_searches = 256;
// Some hundred paths. Depending on the CPU, the loader tries up to 19 for each folder on its path.
constexpr size_t most_bytes_a_search = size_t{64} << 10;
constexpr size_t argument_overhead = 32;

Resolved find(const FileView& files, const ObservedCall& call) {
    const size_t slash = call.path.rfind('/');
    const std::string_view name = std::string_view(call.path).substr(slash + 1);
    if (call.follows_link || name.empty() || name == "." || name == "..") return resolve(files, call.path);
    Resolved found = resolve(files, call.path.substr(0, slash + 1));
    const bool is_in_folder = found.is_folder();
    found.path = found.path / name;
    found.info = is_in_folder ? files.info(found.path) : FileInfo();
    return found;
}

Miss miss_of(const ObservedCall& call, const Path& inside, const Path& wanted, Use use) {
    return {inside, wanted, use, call.path == inside.str() ? "" : call.path};
}

size_t bytes_of(const Miss& miss) {
    return 2 * miss.inside.str().size() + miss.asked.size();
}

void add_if_room(std::vector<Miss>& search, const Miss& miss) {
    size_t bytes = 0;
    for (const Miss& earlier : search) bytes += sizeof earlier + bytes_of(earlier);
    if (bytes < most_bytes_a_search) search.push_back(miss);
}

bool is_library(std::string_view name) {
    return name.ends_with(".so") || name.find(".so.") != std::string_view::npos;
}

}  // namespace

TraceLog::TraceLog(const Plan& plan, const FileView& host)
    : plan_(plan), planned_(plan, host), allowed_(plan.commands) {}

bool TraceLog::note(const ObservedCall& call, const FileView& view) {
    if (call.kind == Kind::refused) {
        refused_calls.add({call.name, call.hint}, call.name.size() + call.hint.size());
        return false;
    }
    // The kernel's name for a memfd, which is on no mount.
    if (call.kind == Kind::execute && call.path.starts_with("/memfd:")) {
        if (plan_.commands.is_traced) programs.add({Path(call.path), call.arguments}, PIPE_BUF);
        return true;
    }
    if (call.kind != Kind::execute && !plan_.commands.is_traced) return false;
    const Resolved found = find(view, call);
    if (found.closed_folder || found.info.is_denied) return false;
    if (call.kind == Kind::execute) return note_execution(call, found, view);
    if (call.kind == Kind::look || call.kind == Kind::read) {
        note_read(call, found);
    } else {
        note_write(call, found, view);
    }
    return false;
}

void TraceLog::note_read(const ObservedCall& call, const Resolved& found) {
    if (!found.exists()) return note_absence(call, found);
    if (call.kind == Kind::look) return note_presence(call);
    // A mask opens without error, but as an empty file.
    if (!planned_.allows(found.path, Use::read, found.is_folder())) return note_absence(call, found);
    note_presence(call);
    if (found.info.kind == FileKind::file) files.add({found.path, Use::read}, found.path.str().size());
}

void TraceLog::note_write(const ObservedCall& call, const Resolved& found, const FileView& view) {
    const bool needs_file = call.kind == Kind::write || call.kind == Kind::remove;
    const bool opens_file = found.exists() && (call.kind == Kind::write || call.kind == Kind::create);
    if (call.kind == Kind::add_name && found.exists()) return;  // as mkdir -p does all the way down
    if (call.kind == Kind::remove && !found.exists()) return;

    const Path wanted = opens_file || call.kind == Kind::write ? found.path : found.path.parent();
    const bool has_place = found.exists() || (!needs_file && view.info(wanted).kind == FileKind::directory);
    const bool is_covered = found.exists() && planned_.place_of(found.path).cover != nullptr;
    if (!has_place || is_covered || !planned_.allows(wanted, Use::write))
        return add_miss(miss_of(call, found.path, is_covered ? found.path : wanted, Use::write));
    if (found.info.kind == FileKind::other) return;

    files.add({found.path, Use::write}, found.path.str().size());
    // It looked for this only in order to make it.
    misses.take_back({found.path, found.path, Use::read}, UINT64_MAX);
    misses.take_back({found.path, found.path.parent(), Use::write}, UINT64_MAX);
}

bool TraceLog::note_execution(const ObservedCall& call, const Resolved& found, const FileView& view) {
    constexpr int deepest_interpreter = 5;
    Resolved file = found;
    ObservedCall step = call;
    for (int depth = 0; depth < deepest_interpreter; ++depth) {
        if (!file.exists() || !planned_.allows(file.path, Use::read)) {
            note_absence(step, file);
            return false;
        }
        if (!is_executable(file.info)) return false;
        if (!may_execute(file.path)) {
            // /bin and /usr/bin are often one folder, and both on PATH.
            Search& search = search_of(step);
            if (std::exchange(search.refused, file.path) != file.path || search.last_tried == Path(step.path))
                refused_programs.add({file.path, search.name}, 2 * file.path.str().size());
            search.last_tried = Path(step.path);
            return false;
        }
        const Interpreter next = interpreter_of(view.read_start(file.path).value_or(""));
        if (!next.path.starts_with('/')) break;
        step.path = next.path;
        file = resolve(view, next.path);
        if (next.kind == Interpreter::Kind::loader && file.exists()) break;
    }
    note_presence(call);
    size_t bytes = found.path.str().size();
    for (const std::string& argument : call.arguments) bytes += argument_overhead + argument.size();
    if (plan_.commands.is_traced) programs.add({found.path, call.arguments}, bytes);
    return true;
}

bool TraceLog::may_execute(const Path& path) const {
    if (!plan_.commands.is_restricted) return planned_.allows(path, Use::execute);
    const Place place = planned_.place_of(path);
    const bool is_hosts_own = place.host_path && (place.mount == nullptr || place.mount->access.execute);
    return is_hosts_own && allowed_.holds(place.host_path->str());
}

void TraceLog::note_absence(const ObservedCall& call, const Resolved& found) {
    if (!plan_.commands.is_traced) return;
    const Miss miss = miss_of(call, found.path, found.path, Use::read);
    const Place place = planned_.place_of(found.path);
    // Where a host's folder shows, what is missing inside is missing there too.
    const bool host_may_have_it = found.exists() || !place.host_path || place.is_masked();

    // After each failure, the loader asks whether the folder is there at all.
    const auto known = searches_.find(call.thread);
    if (call.kind == Kind::look && known != searches_.end() && is_library(known->second.name) &&
        known->second.last_tried.parent() == Path(call.path)) {
        if (host_may_have_it) add_if_room(known->second.folders, miss);
        return;
    }
    Search& search = search_of(call);
    search.last_tried = Path(call.path);
    if (!host_may_have_it) return;
    add_miss(miss);
    if (!place.is_masked()) add_if_room(search.misses, miss);
}

void TraceLog::note_presence(const ObservedCall& call) {
    const auto known = searches_.find(call.thread);
    if (known == searches_.end()) return;
    Search& search = known->second;
    const Path path(call.path);
    if (call.kind == Kind::look && search.last_tried.parent() == path) return;
    if (search.name != path.name()) {
        // The loader reads its cache in the middle of a search.
        if (path.name() != "ld.so.cache") end_search(search);
        return;
    }
    // Without mounts, a file that Landlock withholds can still be looked at.
    if (path == search.last_tried) return;
    for (const Miss& miss : search.misses) misses.take_back(miss);
    search = {.folders = std::move(search.folders)};
}

TraceLog::Search& TraceLog::search_of(const ObservedCall& call) {
    if (searches_.size() >= most_searches && !searches_.contains(call.thread)) close();
    Search& search = searches_[call.thread];
    const std::string name(Path(call.path).name());
    if (search.name != name) {
        end_search(search);
        search.name = name;
    }
    return search;
}

void TraceLog::end_search(Search& search) {
    // A library that was not found may be in a folder that the loader no longer tries.
    if (is_library(search.name)) {
        for (const Miss& folder : search.folders) {
            const Path library = folder.inside / search.name;
            const auto is_tried = [&](const Miss& miss) { return miss.inside == library; };
            if (!any_of(search.misses, is_tried)) add_miss({library, library});
        }
    }
    search = {.folders = std::move(search.folders)};
}

void TraceLog::add_miss(const Miss& miss) {
    misses.add(miss, bytes_of(miss));
}

void TraceLog::close() {
    for (auto& [thread, search] : searches_) end_search(search);
    searches_.clear();
}

}  // namespace agentbox
