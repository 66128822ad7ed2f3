#include "audit/recorder.hpp"

#include "audit/writer.hpp"
#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view remedy = "mend that, or set XDG_STATE_HOME to a folder that you can write";

void note_gap(Result& result, std::string_view what, const std::string& failure) {
    std::string line = fmt::format("audit: {} is not in the log: {}; {}", what, failure, remedy);
    if (!contains(result.degraded, line)) result.degraded.push_back(std::move(line));
}

}  // namespace

void Recorder::make_folder() noexcept {
    try {
        if (!folder_) folder_ = audit::LogFolder::for_writing(host_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first record meets it again
    }
}

Recorder::Failure Recorder::try_append(std::string_view event, std::string members) {
    try {
        if (!folder_) folder_ = audit::LogFolder::for_writing(host_);
        audit::append(*folder_, policy_, {event, std::move(members)});
    } catch (const Error& error) {
        folder_.reset();  // it may have been removed
        return error.what();
    }
    return std::nullopt;
}

const Recorder::Failure& Recorder::start_once(const StartFacts& facts, const audit::Redactor& redactor) {
    if (!started_.contains(facts.id)) started_[facts.id] = try_append("start", start_record(facts, redactor));
    return started_.at(facts.id);
}

void Recorder::start(const StartFacts& facts, const audit::Redactor& redactor, Result& result) {
    if (!is_on()) return;
    const Failure& failure = start_once(facts, redactor);
    if (!failure) return;
    if (policy_.required)
        fail("audit.required is set, and the audit log cannot be written: {}; {}", *failure, remedy);
    if (is_strict_)
        fail("--strict refuses to run without the audit log: {}; {}, or add --no-audit", *failure, remedy);
    note_gap(result, "this run", *failure);
}

std::string Recorder::note(const SandboxEvent& event, const audit::Redactor& redactor) {
    if (!is_on()) return "";
    folder_.reset();  // it may have been removed since the last record
    const Failure failure = try_append(event.name, event_record(event, redactor));
    if (!failure) return "";
    if (event.may_be_refused && (policy_.required || is_strict_))
        fail("this sandbox requires the audit log, which cannot be written: {}; {}", *failure, remedy);
    return fmt::format("this is not in the audit log: {}; {}", *failure, remedy);
}

void Recorder::end(const StartFacts& facts, const audit::Redactor& redactor, Result& result) {
    if (!is_on()) return;
    const Failure at_start = start_once(facts, redactor);
    started_.erase(facts.id);
    if (at_start) return note_gap(result, "this run", *at_start);

    const Failure failure = try_append("end", end_record(result, redactor));
    folder_.reset();  // a named sandbox may outlive it
    if (!failure) return;
    note_gap(result, "the end of this run", *failure);
    if (!policy_.required) return;
    notice(result.degraded.back());
    if (result.exit_code == 0) result.exit_code = exit_code::undelivered;
}

}  // namespace agentbox
