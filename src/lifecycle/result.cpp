#include "lifecycle/result.hpp"

#include <boost/json.hpp>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr int schema_version = 1;
constexpr std::string_view reason_names[] = {"exited",   "signaled", "timeout",     "memory",
                                             "cpu_time", "output",   "setup_error", "finding"};

json::value text(std::string_view bytes) {
    return json::string(valid_utf8(bytes));
}

json::value text_or_null(const std::optional<std::string>& bytes) {
    return bytes ? text(*bytes) : json::value();
}

double to_microseconds(double milliseconds) {
    return std::round(milliseconds * 1000) / 1000;
}

template <typename Entries, typename Convert>
json::array list(const Entries& entries, Convert convert) {
    json::array array;
    for (const auto& entry : entries) array.push_back(convert(entry));
    return array;
}

json::object to_json(const ChangedPath& change) {
    return {{"path", text(change.path)}, {"change", change.change}};
}

json::object all_but_output(const Result& result) {
    const Usage& usage = result.usage;
    const Layers& layers = result.layers;
    return {
        {"schema", schema_version},
        {"id", result.id},
        {"profile", text_or_null(result.profile)},
        {"isolation", text_or_null(result.isolation)},
        {"workspace_mode", text_or_null(result.workspace_mode)},
        {"reason", name_of(result.reason)},
        {"exit_code", result.exit_code},
        {"signal", result.signal ? json::value(*result.signal) : json::value()},
        {"error", text_or_null(result.error)},
        {"truncated", result.truncated},
        {"usage", json::object{{"wall_ms", to_microseconds(usage.wall_ms)},
                               {"cpu_ms", to_microseconds(usage.cpu_ms)},
                               {"peak_memory_bytes", usage.peak_memory_bytes},
                               {"output_bytes", usage.output_bytes}}},
        {"layers", json::object{{"namespaces", layers.namespaces},
                                {"landlock", layers.landlock},
                                {"seccomp", layers.seccomp},
                                {"limits", layers.cgroup ? "cgroup2" : "supervisor"}}},
        {"degraded", list(result.degraded, text)},
        {"limits_reached", list(result.limits_reached, text)},
        {"denials", list(result.denials.entries,
                         [](const Denial& denial) {
                             return json::object{{"kind", denial.kind},
                                                 {"target", text(denial.target)},
                                                 {"count", denial.count},
                                                 {"hint", text(denial.hint)}};
                         })},
        {"gate_failures", list(result.gate_failures.entries, text)},
        {"changes", list(result.changes.entries, to_json)},
        {"discarded", list(result.discarded.entries, to_json)},
        {"findings", list(result.findings.entries,
                          [](const Finding& finding) {
                              return json::object{{"kind", finding.kind}, {"detail", text(finding.detail)}};
                          })},
        {"connections", list(result.connections.entries,
                             [](const Connection& connection) {
                                 return json::object{{"target", text(connection.target)},
                                                     {"count", connection.count},
                                                     {"bytes_sent", connection.bytes_sent},
                                                     {"bytes_received", connection.bytes_received}};
                             })},
        {"credentials", list(result.credentials.entries,
                             [](const CredentialUse& use) {
                                 return json::object{{"name", text(use.name)},
                                                     {"target", text(use.target)},
                                                     {"count", use.count}};
                             })},
        {"approvals", list(result.approvals.entries,
                           [](const Approval& approval) {
                               return json::object{{"kind", approval.kind},
                                                   {"subject", text(approval.subject)},
                                                   {"answer", approval.answer},
                                                   {"by", approval.by}};
                           })},
        {"programs", list(result.programs.entries,
                          [](const Execution& execution) {
                              return json::object{{"path", text(execution.path)},
                                                  {"arguments", list(execution.arguments, text)},
                                                  {"count", execution.count}};
                          })},
        {"files", list(result.files.entries,
                       [](const FileAccess& file) {
                           return json::object{
                               {"path", text(file.path)}, {"access", file.access}, {"count", file.count}};
                       })},
        {"omitted", json::object{{"denials", result.denials.omitted},
                                 {"gate_failures", result.gate_failures.omitted},
                                 {"changes", result.changes.omitted},
                                 {"discarded", result.discarded.omitted},
                                 {"findings", result.findings.omitted},
                                 {"connections", result.connections.omitted},
                                 {"credentials", result.credentials.omitted},
                                 {"approvals", result.approvals.omitted},
                                 {"programs", result.programs.omitted},
                                 {"files", result.files.omitted}}},
    };
}

class Writer {
public:
    explicit Writer(int descriptor) : descriptor_(descriptor) {}

    void put(std::string_view bytes) {
        buffer_ += bytes;
        if (buffer_.size() >= piece_size) flush();
    }

    /// The inside of a JSON string. Escaping can make it six times as long, hence the pieces.
    void put_escaped(std::string_view bytes) {
        while (!bytes.empty()) {
            size_t size = std::min(piece_size, bytes.size());
            const auto continues_character = [&] {
                return size < bytes.size() && (bytes[size] & 0xc0) == 0x80;
            };
            for (int extra = 0; extra < 3 && continues_character(); ++extra) ++size;
            const std::string quoted = json_text(text(bytes.substr(0, size)));
            put(std::string_view(quoted).substr(1, quoted.size() - 2));
            bytes.remove_prefix(size);
        }
    }

    void flush() {
        if (!try_write_all(descriptor_, buffer_)) throw SystemError("write the result", errno);
        buffer_.clear();
    }

private:
    static constexpr size_t piece_size = size_t{64} << 10;
    int descriptor_;
    std::string buffer_;
};

}  // namespace

std::string_view name_of(Reason reason) {
    return reason_names[static_cast<size_t>(reason)];
}

json::object to_json_without_output(const Result& result) {
    return all_but_output(result);
}

std::string json_without_output(const Result& result) {
    return json_text(all_but_output(result));
}

void write_json(const Result& result, int descriptor) {
    std::string head = json_without_output(result);
    head.pop_back();  // the closing brace
    Writer writer(descriptor);
    writer.put(head);
    writer.put(R"(,"stdout":")");
    writer.put_escaped(result.captured_stdout);
    writer.put(R"(","stderr":")");
    writer.put_escaped(result.captured_stderr);
    writer.put("\"}\n");
    writer.flush();
}

}  // namespace agentbox
