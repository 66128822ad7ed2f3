// --allow-command. Four things hold it together:
//
//   Landlock    lets only the named files, and their dynamic loaders, be executed
//   the broker  lets a loader that was run as a program map nothing
//   noexec      on all that is writable keeps written code out of LD_PRELOAD and dlopen
//   seccomp     takes memfd_create away, since a memfd is under no mount and no rule

#include <set>

#include "core/base/error.hpp"
#include "plan/draft.hpp"
#include "plan/inside_files.hpp"
#include "plan/programs.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_programs = 8192;

class AllowedPrograms {
public:
    explicit AllowedPrograms(Draft& draft) : draft_(draft), plan_(draft.plan), inside_(plan_, draft.files) {}

    void add(const WrittenRule& rule) {
        const Resolved found = rule.text.find('/') == std::string::npos ? search(rule) : locate(rule);
        if (!found.is_folder()) return add_program(rule, found);
        for (const DirEntry& entry : inside_.list(found.path)) {
            const Resolved program = resolve(inside_, entry.name, found.path);
            // A symlink could lead to any program.
            if (program.links.empty() && is_executable(program.info)) add_program(rule, program, true);
        }
    }

    void apply() {
        for (const auto& [rule, interpreter] : scripts_) {
            const Resolved found = resolve(inside_, interpreter);
            if (!programs_.contains(found.path)) {
                fail("{}: {} is a script, and its interpreter is not allowed; add --allow-command {}",
                     rule.origin, rule.text, interpreter);
            }
        }
        for (const auto& [path, host_path] : programs_) {
            plan_.commands.programs.push_back(path);
            plan_.commands.host_files.push_back(host_path);
        }
        for (PathRule& rule : plan_.landlock.rules) rule.access.execute = false;
        for (const Path& path : plan_.commands.programs) allow_executing(path);
        for (const Path& path : loaders_) allow_executing(path);
        for (Mount& mount : plan_.mounts) mount.access.execute &= !mount.access.write;
        note_gaps();
    }

private:
    void allow_executing(const Path& path) {
        plan_.landlock.rules.push_back(
            {.path = path, .access = {.execute = true}, .reason = "commands.allow"});
    }

    void note_gaps() {
        if (any_of(loaders_, [&](const Path& loader) { return programs_.contains(loader); }))
            plan_.degraded.emplace_back("commands: the dynamic loader is allowed, and it runs any program");
        if (!plan_.abilities.has_namespaces) {
            plan_.degraded.emplace_back(
                "commands: without mounts, an allowed program can load a library that the command wrote, as "
                "through LD_PRELOAD");
        } else if (const auto folder = find_written_yet_loadable()) {
            plan_.degraded.push_back(
                fmt::format("commands: {} is writable in one place and read-only in another, from which an "
                            "allowed program "
                            "can load a library that the command wrote",
                            *folder));
        }
    }

    /// noexec belongs to a mount, and two mounts can show the same host files.
    std::optional<Path> find_written_yet_loadable() const {
        for (const Mount& mount : plan_.mounts) {
            if (!mount.shows_host_files() || !is_written_on_host(mount.source)) continue;
            for (const Path& path : inside_.places_of(mount.source)) {
                const Place place = inside_.place_of(path);
                if (place.host_path == mount.source && place.mount->access.execute && !place.is_masked())
                    return mount.source;
            }
        }
        return std::nullopt;
    }

    /// Whether the project, or an earlier command, could have chosen what is at `path`.
    bool is_untrusted(const Path& path) const {
        const Place place = inside_.place_of(path);
        return place.host_path &&
               ((draft_.workspace && draft_.workspace->contains(*place.host_path)) ||
                any_of(plan_.writable, [&](const Path& top) { return top.contains(*place.host_path); }));
    }

    bool took_untrusted_link(const Resolved& found) const {
        return any_of(found.links, [&](const Path& link) { return is_untrusted(link); });
    }

    /// Through any mount: the same file may show in several places.
    bool is_written_on_host(const Path& host_path) const {
        return any_of(inside_.places_of(host_path), [&](const Path& path) {
            const Place place = inside_.place_of(path);
            return place.host_path == host_path && place.mount != nullptr &&
                   place.mount->kind == MountKind::bind && inside_.allows(path, Use::write);
        });
    }

    bool can_be_written(const Path& path, const Path& host_path) const {
        return inside_.allows(path, Use::write) || is_written_on_host(host_path);
    }

    Resolved search(const WrittenRule& rule) const {
        std::optional<Path> passed_over;
        for (const std::string& path : places_to_search(rule.text, plan_.environment, plan_.start_folder)) {
            Resolved found = resolve(inside_, path);
            if (!is_executable(found.info) || !inside_.allows(found.path, Use::read)) continue;
            if (!took_untrusted_link(found) && !is_untrusted(found.path)) return found;
            passed_over = found.path;
        }
        if (passed_over) {
            fail(
                "{}: {} is on PATH only by way of the workspace or a writable folder; if you mean {}, name "
                "that",
                rule.origin, rule.text, *passed_over);
        }
        fail("{}: {} is not on the sandbox's PATH; correct the name, or give its path and show it with --ro",
             rule.origin, rule.text);
    }

    Resolved locate(const WrittenRule& rule) const {
        const Path written = draft_.expand(rule.text);
        Resolved found = resolve(inside_, written.str());
        if (!found.exists() || !inside_.allows(found.path, Use::read, found.is_folder())) {
            fail("{}: {} is not in the sandbox; correct the path, or show it with --ro", rule.origin,
                 written);
        }
        if (took_untrusted_link(found)) {
            fail(
                "{}: {} goes through a symlink in the workspace or a writable folder; if you mean {}, name "
                "that",
                rule.origin, written, found.path);
        }
        return found;
    }

    void add_program(const WrittenRule& rule, const Resolved& found, bool is_from_folder = false) {
        const Place place = inside_.place_of(found.path);
        if (!is_executable(found.info) || !place.host_path)
            fail("{}: {} is not an executable file; check the path and its mode", rule.origin, found.path);
        if (can_be_written(place.path, *place.host_path)) {
            fail("{0}: the sandbox could overwrite {1} and so run anything; {2}", rule.origin, place.path,
                 plan_.abilities.has_namespaces ? fmt::format("add --ro {}", *place.host_path)
                                                : std::string("move it out of the writable folders"));
        }
        if (!inside_.allows(place.path, Use::execute))
            fail("{}: {} lies where nothing can be executed; remove --noexec", rule.origin, place.path);
        programs_.emplace(place.path, *place.host_path);
        if (programs_.size() > most_programs)
            fail("{}: more than {} programs are allowed; name fewer folders", rule.origin, most_programs);

        Interpreter interpreter = interpreter_at(place.path);
        // patchelf moves the name to the end of a large file. Should the guess be wrong, it does not run.
        if (interpreter.kind == Interpreter::Kind::unseen_loader)
            interpreter = interpreter_at(resolve(inside_, "/bin/sh").path);
        if (interpreter.kind == Interpreter::Kind::loader) add_loader(rule, interpreter.path, place.path);
        if (interpreter.kind == Interpreter::Kind::script && !is_from_folder)
            scripts_.emplace_back(rule, interpreter.path);
    }

    Interpreter interpreter_at(const Path& path) const {
        const auto start = draft_.host.files->read_start(inside_.place_of(path).host_path.value_or(Path()));
        if (!start) return {Interpreter::Kind::unseen_loader};
        Interpreter found = interpreter_of(*start);
        if (found.kind != Interpreter::Kind::unseen_loader) return found;
        return interpreter_of(inside_.read(path).value_or(*start));
    }

    void add_loader(const WrittenRule& rule, const std::string& named, const Path& program) {
        const Resolved found = resolve(inside_, named);
        const Place place = inside_.place_of(found.path);
        // A missing one fails the program with the usual message.
        if (!is_executable(found.info) || !place.host_path || !inside_.allows(place.path, Use::execute))
            return;
        // Any file can be named there, and a static one would run without the broker ever hearing of it.
        const bool is_loader =
            found.path.name().starts_with("ld") && found.path.name().find(".so") != std::string_view::npos;
        if (!is_loader || is_untrusted(place.path) || can_be_written(place.path, *place.host_path)) {
            fail("{}: {} wants {} as its dynamic loader, which is none of the system's; link it anew",
                 rule.origin, program, place.path);
        }
        loaders_.insert(place.path);
    }

    Draft& draft_;
    Plan& plan_;
    const InsideFiles inside_;
    std::map<Path, Path> programs_;  ///< inside, and on the host
    std::set<Path> loaders_;
    std::vector<std::pair<WrittenRule, std::string>> scripts_;
};

}  // namespace

void plan_commands(Draft& draft) {
    const Policy& policy = draft.policy;
    CommandPlan& commands = draft.plan.commands;
    commands.is_traced = policy.audit.trace;
    commands.is_restricted = !policy.commands.allow.empty();
    if (!commands.is_restricted || draft.plan.abilities.has_guest) return;  // plan_guest refuses both
    AllowedPrograms programs(draft);
    for (const WrittenRule& rule : policy.commands.allow) programs.add(rule);
    programs.apply();
}

}  // namespace agentbox
