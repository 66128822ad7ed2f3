#include "audit/listing.hpp"

#include <boost/json.hpp>

#include "audit/words.hpp"
#include "core/base/error.hpp"
#include "sys/json_text.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

namespace json = boost::json;

/// Each is null where the log lacks it.
struct Run {
    json::value start;
    json::value end;
    json::array events;  ///< oldest first
};

json::value at(const json::value& record, std::string_view pointer) {
    json::error_code error;
    const json::value* found = record.find_pointer(pointer, error);
    return found != nullptr ? *found : json::value();
}

std::string as_text(const json::value& value) {
    return value.is_string() ? std::string(value.get_string()) : json_text(value);
}

/// Null for a line that is no record of a run or a sandbox.
json::value read_record(std::string_view line) {
    const std::optional<Entry> entry = parse_line(line);
    if (!entry) return {};
    if (!entry->is_intact)
        notice(fmt::format("record {} has been edited; see `agentbox audit verify`", entry->links.own.seq));
    json::value record = json::parse(bare(line));
    return at(record, "/id").is_string() ? record : json::value();
}

std::string command_of(const json::value& start) {
    const json::value command = at(start, "/command");
    std::vector<std::string> words;
    if (command.is_array()) {
        for (const json::value& word : command.get_array()) words.push_back(as_text(word));
    }
    return command_line(words);
}

std::string summary_line(const Run& run) {
    constexpr size_t time_width = 19;
    constexpr size_t command_width = 80;
    const json::value reason = at(run.end, "/reason");
    std::string ending = reason.is_null() ? "no end" : as_text(reason);
    if (reason == "exited") ending = fmt::format("exit {}", as_text(at(run.end, "/exit_code")));
    return printable(fmt::format("{:<10}  {}Z  {:<11}  {}", as_text(at(run.start, "/id")),
                                 as_text(at(run.start, "/time")).substr(0, time_width), ending,
                                 shortened(command_of(run.start), command_width))) +
           '\n';
}

json::value summary_object(const Run& run) {
    json::object summary;
    for (const char* key : {"/id", "/time", "/profile", "/command"}) summary[key + 1] = at(run.start, key);
    for (const char* key : {"/reason", "/exit_code"}) summary[key + 1] = at(run.end, key);
    return summary;
}

std::string as_row(const json::value& value) {
    if (!value.is_object()) return as_text(value);
    std::vector<std::string> pairs;
    for (const auto& member : value.get_object())
        pairs.push_back(fmt::format("{}={}", std::string_view(member.key()), as_text(member.value())));
    return fmt::to_string(fmt::join(pairs, "  "));
}

/// One row for each member that says something, and one for each entry of a list.
std::string as_rows(const json::value& record) {
    constexpr std::array<std::string_view, 6> left_out{"version", "event", "seq", "prev", "hash", "omitted"};
    std::string text =
        fmt::format("{} (record {})\n", as_text(at(record, "/event")), as_text(at(record, "/seq")));
    const auto add = [&](std::string_view key, const std::string& value) {
        text += printable(fmt::format("  {:<15} {}", key, value)) + '\n';
    };
    for (const auto& member : record.get_object()) {
        const std::string_view key = member.key();
        const json::value& value = member.value();
        if (contains(left_out, key) || value.is_null() || value == json::value(false)) continue;
        if (key == "command") {
            add(key, command_of(record));
        } else if (value.is_array()) {
            for (const json::value& entry : value.get_array()) add(key, as_row(entry));
            const json::value more = at(record, fmt::format("/omitted/{}", key));
            if (more.is_int64() && more.get_int64() > 0) add(key, fmt::format("and {} more", as_text(more)));
        } else {
            add(key, as_row(value));
        }
    }
    return text;
}

std::string last_id(const LogReader& log) {
    json::value record;
    log.newest_first([&](std::string_view line) {
        record = read_record(line);
        return at(record, "/event") != "start";
    });
    if (at(record, "/event") != "start") fail("the audit log holds no run yet");
    return as_text(at(record, "/id"));
}

}  // namespace

std::string list_runs(const LogReader& log, uint64_t most, Form form) {
    std::map<std::string, json::value> ends;
    std::vector<std::string> rows;
    log.newest_first([&](std::string_view line) {
        const json::value record = read_record(line);
        const std::string id = as_text(at(record, "/id"));
        if (at(record, "/event") == "end") ends[id] = record;
        if (at(record, "/event") != "start") return true;
        const Run run{record, ends[id]};
        ends.erase(id);
        rows.push_back(form == Form::json ? json_text(summary_object(run)) : summary_line(run));
        return rows.size() < most;
    });
    if (form == Form::json) return fmt::format("[{}]\n", fmt::join(rows.rbegin(), rows.rend(), ","));
    return fmt::to_string(fmt::join(rows.rbegin(), rows.rend(), ""));
}

std::string show_run(const LogReader& log, const std::string& wanted, Form form) {
    const std::string prefix = wanted == "last" ? last_id(log) : wanted;
    const std::string mark = fmt::format(R"("id":"{})", prefix);
    std::string id;
    Run run;
    log.newest_first([&](std::string_view line) {
        if (prefix.empty() || line.find(mark) == std::string_view::npos) return true;
        const json::value record = read_record(line);
        const std::string found = as_text(at(record, "/id"));
        if (record.is_null() || !found.starts_with(prefix)) return true;
        if (!id.empty() && found != id)
            fail("'{}' is the start of {} and of {}; give more of it", prefix, id, found);
        id = found;
        const json::value event = at(record, "/event");
        if (event == "start" || event == "end") {
            (event == "start" ? run.start : run.end) = record;
        } else {
            run.events.insert(run.events.begin(), record);
        }
        return id != prefix || run.start.is_null();
    });
    if (id.empty()) fail("no run in the audit log has the id '{}'; see `agentbox audit list`", wanted);
    if (form == Form::json)
        return json_text(
                   json::object{{"id", id}, {"start", run.start}, {"events", run.events}, {"end", run.end}}) +
               '\n';
    std::string events;
    for (const json::value& event : run.events) events += as_rows(event);
    return (run.start.is_null() ? "the start record is no longer in the log\n" : as_rows(run.start)) +
           events +
           (run.end.is_null() ? "no end record: it is still running, or agentbox was killed\n"
                              : as_rows(run.end));
}

std::string describe(const ChainReport& report, Form form) {
    if (form == Form::json) {
        json::array problems;
        for (const Problem& problem : report.problems) {
            problems.push_back(json::object{{"kind", problem.kind},
                                            {"file", valid_utf8(problem.place.file)},
                                            {"line", problem.place.line},
                                            {"detail", problem.detail}});
        }
        return json_text(json::object{{"ok", problems.empty()},
                                      {"records", report.records},
                                      {"first_seq", report.first_seq},
                                      {"head", report.head.str()},
                                      {"torn", report.is_torn},
                                      {"problems", problems},
                                      {"omitted", report.omitted_problems}}) +
               '\n';
    }
    std::string text;
    for (const auto& [kind, place, detail] : report.problems)
        text += printable(fmt::format("{}:{}: {}: {}", place.file.empty() ? current_file : place.file,
                                      place.line, kind, detail)) +
                '\n';
    if (report.omitted_problems > 0) text += fmt::format("and {} more problems\n", report.omitted_problems);
    if (report.is_torn)
        text += "the last line is torn, as after a crash; the next run will note that and go on\n";
    if (!report.problems.empty()) return text + "the chain is broken\n";
    if (report.first_seq > 1)
        text += fmt::format("rotation has dropped the records before {}\n", report.first_seq);
    return text + fmt::format("{} records, chain intact\nhead {}\n", report.records, report.head.str());
}

}  // namespace agentbox::audit
