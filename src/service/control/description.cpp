#include "service/control/description.hpp"

#include <fmt/chrono.h>

#include <boost/json.hpp>

#include "policy/units.hpp"
#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

namespace json = boost::json;
using Row = std::vector<std::string>;

constexpr int schema_version = 1;

json::value text_or_null(const std::string& bytes) {
    return bytes.empty() ? json::value() : json::value(json::string(valid_utf8(bytes)));
}

json::object to_object(Kind kind, const Description& each) {
    const std::string started =
        each.started_at == 0 ? ""
                             : fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<time_t>(each.started_at)));
    json::object object{
        {"name", text_or_null(each.name)},           {"pid", each.pid},
        {"profile", text_or_null(each.profile)},     {"isolation", text_or_null(each.isolation)},
        {"workspace", text_or_null(each.workspace)}, {"workspace_mode", text_or_null(each.workspace_mode)},
        {"started", text_or_null(started)},          {"commands", each.commands},
        {"error", text_or_null(each.error)}};
    if (kind == Kind::sandbox) {
        object.insert({{"id", text_or_null(each.id)},
                       {"running", each.sandbox.running},
                       {"background", each.sandbox.background},
                       {"cpu_ms", each.sandbox.cpu_microseconds / 1000},
                       {"peak_memory_bytes", each.sandbox.peak_memory_bytes}});
    } else {
        object.insert({{"size", each.pool.size},
                       {"max_size", each.pool.max_size},
                       {"target", each.pool.target},
                       {"warm", each.pool.warm},
                       {"running", each.pool.running},
                       {"cold_starts", each.pool.cold_starts},
                       {"last_stale", text_or_null(each.last_stale)}});
    }
    return object;
}

Row to_row(Kind kind, const Description& each) {
    const auto age = std::chrono::seconds(std::max<int64_t>(time(nullptr) - each.started_at, 1));
    const std::string up = each.started_at == 0 ? "" : to_text(Duration(age));
    const std::string last =
        each.error.empty() ? each.workspace : fmt::format("{} ({})", each.workspace, each.error);
    if (kind == Kind::sandbox) {
        return {each.name,
                each.id,
                each.profile,
                up,
                to_text(each.sandbox.running),
                to_text(each.sandbox.background),
                to_text(each.commands),
                last};
    }
    const PoolState& pool = each.pool;
    return {each.name,
            each.profile,
            up,
            fmt::format("{}/{}", pool.warm, pool.target),
            to_text(pool.running),
            to_text(each.commands),
            to_text(pool.cold_starts),
            last};
}

}  // namespace

std::string to_json(Kind kind, const std::vector<Description>& descriptions) {
    json::array entries;
    for (const Description& each : descriptions) entries.push_back(to_object(kind, each));
    return json_text(json::object{{"schema", schema_version},
                                  {kind == Kind::pool ? "pools" : "sandboxes", std::move(entries)}}) +
           '\n';
}

std::string to_table(Kind kind, const std::vector<Description>& descriptions) {
    std::vector<Row> rows{
        kind == Kind::sandbox
            ? Row{"NAME", "ID", "PROFILE", "UP", "RUNNING", "BACKGROUND", "COMMANDS", "WORKSPACE"}
            : Row{"NAME", "PROFILE", "UP", "WARM", "RUNNING", "COMMANDS", "COLD", "WORKSPACE"}};
    for (const Description& each : descriptions) rows.push_back(to_row(kind, each));
    std::vector<size_t> widths(rows.front().size() - 1);
    for (const Row& row : rows) {
        for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string text;
    for (const Row& row : rows) {
        for (size_t i = 0; i < widths.size(); ++i)
            text += fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
        text += printable(row.back()) + '\n';
    }
    return text;
}

}  // namespace agentbox::service
