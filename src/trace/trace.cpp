
#include "trace/trace.hpp"

#include <array>
#include <span>

#include "core/base/error.hpp"
#include "plan/programs.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "trace/file_denials.hpp"
#include "trace/live_files.hpp"

namespace agentbox {
namespace {

constexpr size_t most_lines = 40;
constexpr size_t most_advised_programs = 50;

/// Writes the first lines of a list to stderr, and says how many there are besides.
void tell(const std::vector<std::string>& lines, uint64_t omitted, std::string_view what) {
    for (size_t i = 0; i < std::min(lines.size(), most_lines); ++i) notice(lines[i]);
    const uint64_t rest = omitted + lines.size() - std::min(lines.size(), most_lines);
    if (rest > 0) notice(fmt::format("and {} more {}; --result FILE lists more", rest, what));
}

/// Then the outer sandbox's caller gets the trace, and the command that started this one has not asked for
/// it.
bool is_for_outer_sandbox(const Policy& policy) {
    return policy.nesting.depth > 0 && policy.audit.trace && !policy.origins.contains("audit.trace");
}

std::string times(uint64_t count) {
    return count == 1 ? "" : fmt::format(" ({} times)", count);
}

}  // namespace

void Trace::prepare(const Plan& plan) {
    plan_ = &plan;
    log_.emplace(plan, *host_.files);
    launches_.clear();
}

void Trace::begin(const protocol::Spawn& command) {
    launches_.push_back(
        {places_to_search(command.arguments.front(), command.environment, Path(command.folder)),
         shortened(command.arguments)});
}

void Trace::observe(const ObservedCall& call) {
    if (!log_) return;
    if (!launches_.empty()) {
        if (runs_agentbox(call.thread)) return;  // init, on its way to the command
        // A thread that is closed to us would have the program pass for missing.
        if (const LiveFiles files(call.thread); !files.info(Path()).is_denied) note_launches(files);
    }
    log_->note(call, LiveFiles(call.thread));
}

void Trace::report(Result& result) {
    if (!log_) return;
    note_launches(InsideFiles(*plan_, *host_.files));
    log_->close();
    add_programs(result);
    add_files(result);
    add_denials(result);
    log_.emplace(*plan_, *host_.files);
}

void Trace::note_launches(const FileView& files) {
    for (const Launch& launch : std::exchange(launches_, {})) {
        for (const std::string& path : launch.places) {
            const ObservedCall call{
                .kind = ObservedCall::Kind::execute, .path = path, .arguments = launch.arguments};
            if (log_->note(call, files)) break;
        }
    }
}

void Trace::add_programs(Result& result) const {
    std::vector<std::string> lines;
    for (const auto& [program, count] : log_->programs.entries()) {
        const auto& [path, arguments] = program;
        result.programs.add({path.str(), arguments, count});
        lines.push_back(fmt::format("ran {}: {}{}", path, fmt::join(arguments, " "), times(count)));
    }
    result.programs.omitted += log_->programs.omitted();
    if (!result.is_reported && !is_for_outer_sandbox(policy_))
        tell(lines, log_->programs.omitted(), "programs");
}

void Trace::add_files(Result& result) const {
    const auto is_routine = [](const auto& entry) {
        const auto& [path, use] = entry.key;
        return use == Use::read &&
               matches_any(std::array{"/usr/*", "/lib*/*", "/etc/*", "/sys/*", "/nix/*"}, path.str());
    };
    auto entries = log_->files.entries();
    const auto routine = std::stable_partition(entries.begin(), entries.end(), std::not_fn(is_routine));
    std::vector<std::string> lines;
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
        const auto& [path, use] = entry->key;
        result.files.add({path.str(), use == Use::write ? "write" : "read", entry->count});
        if (entry < routine)
            lines.push_back(fmt::format("{} {}", use == Use::write ? "wrote" : "read", path));
    }
    result.files.omitted += log_->files.omitted();
    if (result.is_reported || is_for_outer_sandbox(policy_)) return;
    tell(lines, log_->files.omitted(), "files");
    if (routine != entries.end())
        notice(fmt::format("read {} of the system's files", entries.end() - routine));
}

void Trace::add_denials(Result& result) const {
    CappedList<Denial> denials;
    const auto programs = log_->refused_programs.entries();
    if (!programs.empty() || !log_->misses.entries().empty()) {
        const Advisor advisor(policy_, host_, additions_);
        denials = find_file_denials(*log_, *plan_, host_, advisor);
        for (const auto& [program, count] :
             std::span(programs).first(std::min(programs.size(), most_advised_programs)))
            denials.add(
                {"command", program.first.str(), count, hint_for(program.first, program.second, advisor)});
        denials.omitted += programs.size() - std::min(programs.size(), most_advised_programs);
    }
    for (const auto& [call, count] : log_->refused_calls.entries())
        denials.add({"syscall", call.first, count, call.second});
    denials.omitted += log_->refused_programs.omitted() + log_->refused_calls.omitted();

    std::vector<std::string> lines;
    for (Denial& denial : denials.entries) {
        lines.push_back(fmt::format("denied {} {}{}; {}{}", denial.kind, denial.target, times(denial.count),
                                    denial.hint.starts_with("--") ? "allow it with " : "", denial.hint));
        result.denials.add(std::move(denial));
    }
    result.denials.omitted += denials.omitted;
    if (!is_for_outer_sandbox(policy_) || !policy_.commands.allow.empty())
        tell(lines, denials.omitted, "denials");
}

std::string Trace::hint_for(const Path& program, const std::string& name, const Advisor& advisor) const {
    const InsideFiles planned(*plan_, *host_.files);
    if (!plan_->commands.is_restricted)
        return policy_.workspace.exec ? "nothing there can be executed" : "remove --noexec";
    if (planned.allows(program, Use::execute))
        return "the dynamic loader would run any file; allow the program itself, and start it directly";
    if (planned.allows(program, Use::write) && !planned.read_start(program))
        return "what is written inside cannot be allowed; build it first, and show it with --ro";
    return advisor.for_program(program, name).hint();
}

}  // namespace agentbox
