#include "plan/interpreters.hpp"

#include <set>

#include "sys/text.hpp"

namespace agentbox::ecosystems {
namespace {

constexpr size_t most_pointers = 64;
constexpr size_t longest_pointer = 4096;

class Follower {
public:
    Follower(const Draft& draft, Project& project, const Ecosystem& ecosystem)
        : draft_(draft),
          files_(draft.files),
          project_(project),
          ecosystem_(ecosystem),
          settings_(draft, project, ecosystem) {}

    void follow(const Pointer& pointer, const Path& file) {
        if (++followed_ > most_pointers) return;
        if (pointer.pattern.empty()) return consider(resolve(files_, file.name(), file.parent()));
        const std::string start = files_.read_start(file).value_or("").substr(0, longest_pointer);
        const std::vector<Words> matches = Regex(pointer.pattern).matches(clean_text(start), 1);
        if (matches.empty()) return;
        for (const std::string& written : pointer.programs) {
            // What the file says is put in last, so that it cannot cite a variable.
            const auto known = written.starts_with('{') ? Path(written) : settings_.first_path({written});
            if (!known ||
                any_of(matches.front(), [](const std::string& text) { return text.size() >= NAME_MAX; }))
                continue;
            for (const Path& program :
                 expand_glob(files_, Path(with_groups(known->str(), matches.front())), draft_.host.home))
                consider(resolve(files_, program.str()));
        }
    }

    std::vector<PointedInterpreter> take() { return std::move(found_); }

private:
    void consider(const Resolved& program) {
        if (program.info.kind != FileKind::file || (program.info.mode & S_IXUSR) == 0) return;
        if (program.path.parent().name() != "bin" || project_.holds(program.path)) return;
        const Path prefix = program.path.parent().parent();
        PointedInterpreter interpreter{prefix};
        if (!draft_.is_shown(program.path) && !contains_prefix(prefix)) {
            if (!may_show_unasked(draft_, project_, resolve(files_, prefix.str()))) return;
            const auto kind = std::ranges::find_if(
                ecosystem_.interpreters, [&](const Interpreter& each) { return is_of_kind(prefix, each); });
            if (kind == ecosystem_.interpreters.end()) return;
            add_parts(interpreter, *kind);
        }
        // Such as uv's link from a minor version to its latest patch.
        for (const Path& link : program.links) {
            const Path real = resolve(files_, link.name(), link.parent()).path;
            const bool is_on_the_way = real.contains(program.path) || prefix.contains(real);
            if (!is_on_the_way || project_.holds(link) || draft_.is_shown(link)) continue;
            if (link.parent() == prefix.parent() || !lies_in_a_project(link.parent()))
                interpreter.links[link] = real;
        }
        if (!interpreter.parts.empty() || !interpreter.links.empty())
            found_.push_back(std::move(interpreter));
    }

    bool contains_prefix(const Path& prefix) const {
        return any_of(found_, [&](const PointedInterpreter& each) { return each.prefix == prefix; });
    }

    bool is_of_kind(const Path& prefix, const Interpreter& kind) {
        const auto is_present = [&](const std::string& pattern) {
            return !expand_glob(files_, prefix / pattern, prefix).empty();
        };
        if (!std::ranges::all_of(kind.holds, is_present) || any_of(kind.lacks, is_present)) return false;
        if (kind.within.empty()) return !lies_in_a_project(prefix);
        return any_of(kind.within, [&](const std::string& written) {
            const auto store = settings_.first_path({written});
            return store && resolve(files_, store->str()).path == prefix.parent();
        });
    }

    bool lies_in_a_project(const Path& start) const {
        for (Path folder = start; !draft_.sensitive.covers_a_home(folder) && !folder.is_root();
             folder = folder.parent()) {
            // Anyone may leave a file in /tmp.
            if ((files_.info(folder).mode & S_ISVTX) == 0 && is_a_project(files_, folder)) return true;
        }
        return false;
    }

    /// A symlink among the parts stays one, and shows nothing more.
    void add_parts(PointedInterpreter& interpreter, const Interpreter& kind) {
        for (const std::string& pattern : kind.parts) {
            for (const Path& part : project_.finder().find(interpreter.prefix, pattern)) {
                if (files_.info(part).kind == FileKind::symlink) {
                    interpreter.links[part] = part.parent() / files_.link_target(part);
                } else {
                    interpreter.parts.push_back(part);
                }
            }
        }
        for (const std::string& pattern : kind.hide) {
            for (const Path& path : project_.finder().find(interpreter.prefix, pattern)) {
                if (files_.info(path).kind == FileKind::directory && !draft_.is_shown(path))
                    interpreter.hidden.push_back(path);
            }
        }
    }

    const Draft& draft_;
    const FileView& files_;
    Project& project_;
    const Ecosystem& ecosystem_;
    UserSettings settings_;
    std::vector<PointedInterpreter> found_;
    size_t followed_ = 0;
};

}  // namespace

std::vector<PointedInterpreter> find_interpreters(const Draft& draft, Project& project,
                                                  const Ecosystem& ecosystem,
                                                  const std::vector<Path>& environments) {
    Follower follower(draft, project, ecosystem);
    for (const Pointer& pointer : ecosystem.pointers) {
        std::set<Path> files;
        for (const std::string& pattern : pointer.files) {
            for (const Path& file : project.find(pattern)) files.insert(file);
            for (const Path& environment : environments) {
                for (const Path& file : project.finder().find(environment, pattern)) files.insert(file);
            }
        }
        for (const Path& file : files) follower.follow(pointer, file);
    }
    return follower.take();
}

}  // namespace agentbox::ecosystems
