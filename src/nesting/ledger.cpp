#include "nesting/ledger.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <csignal>

#include "audit/words.hpp"
#include "core/base/error.hpp"
#include "limits/disk_meter.hpp"
#include "nesting/outer.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::nesting {
namespace {

// Together these keep a flood of runs from rotating the audit log away.
constexpr uint64_t most_runs = 20'000;
constexpr size_t longest_text = 1024;

constexpr size_t most_ipc_tables = 3;
constexpr size_t most_trace_lines = 40;
constexpr uint64_t disk_step = uint64_t{64} << 10;  // a multiple of every page size

/// Comes after redaction, or the cut could leave the start of a secret unrecognised.
std::vector<std::string> abridged(const std::vector<std::string>& command, uint64_t omitted) {
    std::vector<std::string> words;
    size_t room = longest_text;
    for (auto word = command.begin(); word != command.end() && room > 0; ++word) {
        words.push_back(audit::shortened(*word, room));
        room -= std::min(room, word->size() + 1);
    }
    omitted += command.size() - words.size();
    if (omitted > 0) words.push_back(fmt::format("[{} more]", omitted));
    return words;
}

/// We are going to read it, and must never wait.
void require_filesystem(const Fd& descriptor, long type) {
    struct statfs filesystem {};
    if (fstatfs(descriptor.get(), &filesystem) < 0 || filesystem.f_type != type)
        fail("it sent the wrong descriptors");
}

template <typename Entry, typename Source>
void append(CappedList<Entry>& list, const CappedList<Source>& more) {
    for (const Entry& entry : more.entries) list.add(entry);
    list.omitted += more.omitted;
}

void tell_of_trace(const Result& traced) {
    std::vector<std::string> lines;
    for (const Execution& program : traced.programs.entries)
        lines.push_back(fmt::format("ran {}: {}", program.path, fmt::join(program.arguments, " ")));
    for (const FileAccess& file : traced.files.entries) {
        if (file.access == "write") lines.push_back("wrote " + file.path);
    }
    for (size_t i = 0; i < std::min(lines.size(), most_trace_lines); ++i)
        notice("a nested sandbox " + audit::shortened(lines[i], longest_text));
    if (!lines.empty()) notice("--result FILE lists all that nested sandboxes ran, read and wrote");
}

}  // namespace

std::optional<std::string> objection_to_another(const Policy& policy, size_t running, uint64_t so_far) {
    if (so_far >= most_runs)
        return fmt::format("the outer sandbox has had its {} nested ones; start it anew", most_runs);
    if (running < policy.nesting.sandboxes) return std::nullopt;
    return fmt::format(
        "the limit of {} nested sandboxes at once is reached; wait for one to end, or raise --nested on the "
        "outer sandbox",
        policy.nesting.sandboxes);
}

Ledger::Ledger(const Policy& policy, const Host& host, const Plan& plan, Handles& handles, AuditTrail& audit)
    : policy_(policy),
      host_(host),
      plan_(plan),
      handles_(handles),
      audit_(audit),
      recorder_(policy.audit, policy.strict, host) {}

Admission Ledger::admit(Reporter reporter, const Starting& report) {
    Admission admission{objection_to_another(policy_, runs_.size(), admitted_)};
    if (!admission.refusal && Outer::instance != nullptr) admission = Outer::instance->ask(report);
    if (admission.refusal) return admission;
    ++admitted_;
    if (Outer::instance == nullptr) admission.run = admitted_;

    // A copy learns from the command, which could otherwise have any word struck from later records.
    Run run{.reporter = reporter, .redactor = audit_.redactor_for({}, plan_.id)};
    run.redactor.learn_assignments(report.command);
    run.command = abridged(run.redactor.redact_arguments(report.command), report.omitted);
    const Run& kept = runs_.emplace(admission.run, std::move(run)).first->second;
    try {
        Result result = result_of(admission.run);
        recorder_.start(facts_of(kept, result), kept.redactor, result);
    } catch (const Error& error) {
        notice(error.what());  // it names paths of the host's
        close(reporter, {.run = admission.run, .has_result = true, .reason = Reason::setup_error});
        return {"the outer sandbox requires its audit log, and cannot write it"};
    }
    if (const Limit<Bytes>& limit = plan_.limits.wanted.disk) {
        const uint64_t left = limit->count - std::min(limit->count, disk_in_use());
        // A tmpfs of size 0 has no limit.
        const uint64_t size = std::max(left - left % disk_step, disk_step);
        if (!admission.disk_left || admission.disk_left->count > size) admission.disk_left = Bytes{size};
    }
    return admission;
}

void Ledger::count(Reporter reporter, const Standing& report, std::vector<Fd> descriptors) {
    Run& run = find(reporter, report.run);
    if (!run.held.empty() || descriptors.empty() || descriptors.size() > 1 + most_ipc_tables)
        fail("it sent the wrong descriptors");
    for (size_t i = 0; i < descriptors.size(); ++i)
        require_filesystem(descriptors[i], i == 0 ? TMPFS_MAGIC : PROC_SUPER_MAGIC);
    run.held = numbers_of(descriptors);
    if (Outer::instance != nullptr) Outer::instance->tell(report, run.held);
    for (size_t i = 0; i < descriptors.size(); ++i)
        (i == 0 ? handles_.nested_scratch : handles_.ipc_tables).push_back(std::move(descriptors[i]));
}

void Ledger::close(Reporter reporter, const Ended& report) {
    const Run run = std::move(find(reporter, report.run));
    runs_.erase(report.run);
    const auto is_its = [&](const Fd& descriptor) { return contains(run.held, descriptor.get()); };
    std::erase_if(handles_.nested_scratch, is_its);
    std::erase_if(handles_.ipc_tables, is_its);
    if (Outer::instance != nullptr) {
        Ended outline = report;  // its trace goes up as a part of ours
        outline.programs = {};
        outline.files = {};
        Outer::instance->tell(outline);
    }

    Result result = result_of(report.run);
    result.reason = report.reason;
    result.exit_code = report.exit_code;
    result.signal = report.has_result ? report.signal : SIGKILL;
    result.usage = report.usage;
    if (report.error) result.error = audit::shortened(run.redactor.redact(*report.error), longest_text);
    recorder_.end(facts_of(run, result), run.redactor, result);
    const auto note_gap = [&](const std::string& line) {
        if (!contains(news_.degraded, line)) news_.degraded.push_back(line);
    };
    std::ranges::for_each(result.degraded, note_gap);
    if (!plan_.commands.is_traced) return;
    if (!report.has_result) note_gap("trace: a nested sandbox was killed before it had reported what it did");
    append(news_.programs, report.programs);
    append(news_.files, report.files);
}

void Ledger::close_all(Reporter reporter) {
    std::vector<RunNumber> open;
    for (const auto& [number, run] : runs_) {
        if (run.reporter == reporter) open.push_back(number);
    }
    for (const RunNumber number : open) close(reporter, {.run = number});
}

std::optional<Ledger::Reporter> Ledger::find_disk_overrun() const {
    if (!plan_.limits.wanted.disk) return std::nullopt;
    std::optional<Reporter> largest;
    uint64_t most_bytes = 0;
    uint64_t inodes = 0;
    for (const auto& [number, run] : runs_) {
        if (run.held.empty()) continue;
        const DiskUse use = measure_tmpfs(run.held.front());
        inodes += use.inodes;
        if (use.bytes >= most_bytes) std::tie(largest, most_bytes) = std::pair(run.reporter, use.bytes);
    }
    // Each has a few inodes of agentbox's own beyond its limit.
    const bool is_over = disk_in_use() > plan_.limits.wanted.disk->count + disk_step ||
                         (plan_.limits.inodes && inodes > 2 * *plan_.limits.inodes);
    return is_over ? largest : std::nullopt;
}

void Ledger::report(Result& result) {
    const Result news = std::exchange(news_, {});
    result.degraded.insert(result.degraded.end(), news.degraded.begin(), news.degraded.end());
    append(result.programs, news.programs);
    append(result.files, news.files);
    if (!result.is_reported && policy_.origins.contains("audit.trace")) tell_of_trace(news);
}

Ledger::Run& Ledger::find(Reporter reporter, RunNumber number) {
    const auto found = runs_.find(number);
    if (found == runs_.end() || found->second.reporter != reporter) fail("it spoke of another's run");
    return found->second;
}

Result Ledger::result_of(RunNumber number) const {
    Result result;
    result.id = fmt::format("{}.{}", plan_.id, number);
    return result;
}

StartFacts Ledger::facts_of(const Run& run, const Result& result) const {
    return {.id = result.id, .host = host_, .command = run.command, .knows_secrets = true};
}

uint64_t Ledger::disk_in_use() const {
    uint64_t bytes = measure_tmpfs(handles_.scratch.get()).bytes;
    for (const Fd& scratch : handles_.nested_scratch) bytes += measure_tmpfs(scratch.get()).bytes;
    return bytes;
}

}  // namespace agentbox::nesting
