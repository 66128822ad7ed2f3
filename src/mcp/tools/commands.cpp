// The tools that run commands.

#include "mcp/tools/shell.hpp"
#include "mcp/tools/tools.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

using State = Command::State;
constexpr size_t longest_line = (size_t{128} << 10) - 1;  // the kernel's
constexpr auto never = Clock::time_point::max();
constexpr auto usual_wait_for_text = std::chrono::seconds(30);

bool only_the_end(const State& /*state*/) {
    return false;
}

/// Returns early if the call is cancelled.
void wait_for(Command& command, ToolCall& call, Clock::time_point until,
              const std::function<bool(const State&)>& is_enough = only_the_end) {
    const auto is_over = [&](const State& state) {
        call.set_progress(state.last_line);
        return state.result || is_enough(state);
    };
    while (!command.with_state(is_over) && Clock::now() < until && !call.is_cancelled())
        command.wait(std::min(until, Clock::now() + glance), is_enough);
}

/// What the command has done since the last time.
ToolResult take_result(Command& command, ToolCall& call, std::optional<uint64_t> job) {
    ToolResult taken;
    json::object& fields = taken.fields;
    const bool has_ended = command.with_state([&](State& state) {
        const std::optional<Result>& done = state.result;
        if (done) fields = {{"exit_code", done->exit_code}, {"reason", name_of(done->reason)}};
        const bool is_cut = state.out.is_cut() || state.err.is_cut() || (done && done->truncated);
        fields["stdout"] = state.out.take(!done);
        fields["stderr"] = state.err.take(!done);
        fields["truncated"] = is_cut;
        call.news.add(std::exchange(state.news, {}));
        if (!done) return false;
        fields["wall_ms"] = static_cast<int64_t>(done->usage.wall_ms);
        if (done->error) fields["error"] = valid_utf8(*done->error);
        taken.is_error = done->exit_code != 0;
        return true;
    });
    if (!job) return taken;
    fields["job"] = *job;
    fields["running"] = !has_ended;
    if (has_ended) call.sandbox().background.settle(*job);
    return taken;
}

/// A server or a watcher is meant to outlive the limit of one call, as it would behind a `&`.
void add_timeout(Errand& errand, ToolCall& call) {
    Limit<Duration> timeout = call.seconds("timeout");
    if (timeout && timeout->count() == 0) fail("timeout must be more than 0 seconds");
    const Limit<Duration>& most = call.sandbox().policy().limits.timeout;
    if (most && !call.flag("background")) timeout = std::min(timeout.value_or(*most), *most);
    errand.settings.push_back({{"limits.timeout", timeout ? to_text(*timeout) : "none"}, {"timeout"}});
}

ToolResult run(Errand errand, ToolCall& call) {
    // Or the shell would take the line for an option.
    if (const std::string& line = errand.command.back(); line.starts_with('-') || line.starts_with('+'))
        errand.command.insert(errand.command.end() - 1, "--");
    add_timeout(errand, call);
    ServedSandbox& sandbox = call.sandbox();
    if (!call.flag("background")) {
        Command command(sandbox.name(), std::move(errand));
        wait_for(command, call, never);
        return take_result(command, call, std::nullopt);
    }
    const bool greets = errand.greets;
    const uint64_t job = sandbox.background.start(sandbox.name(), std::move(errand));
    const std::shared_ptr<Command> command = sandbox.background.find(job);
    // It has read the shell's state by then, so the next line may change that.
    if (greets) wait_for(*command, call, never, [](const State& state) { return state.has_greeted; });
    if (call.is_cancelled()) command->kill();  // nobody will learn its number
    return {{{"job", job}, {"running", true}}};
}

}  // namespace

ToolResult run_command(ToolCall& call) {
    return run({{"sh", "-c", call.word("command", longest_line)}, call.text("stdin")}, call);
}

ToolResult run_in_shell(ToolCall& call) {
    Errand errand =
        shell_errand(call.word("command", longest_line), call.sandbox().name(), !call.flag("background"));
    const auto turn = call.wait_for_turn(call.sandbox().shell_turn);
    return run(std::move(errand), call);
}

ToolResult read_output(ToolCall& call) {
    const uint64_t job = call.count("job");
    const std::shared_ptr<Command> command = call.sandbox().background.find(job);
    const std::string wanted = call.text("until");
    const Duration patience =
        call.seconds("wait").value_or(wanted.empty() ? Duration() : usual_wait_for_text);
    wait_for(*command, call, Clock::now() + patience, [&](const State& state) {
        return !wanted.empty() && (state.out.holds(wanted) || state.err.holds(wanted));
    });
    if (call.is_cancelled()) fail("it was cancelled");  // and the output stays for the next call
    return take_result(*command, call, job);
}

ToolResult stop_command(ToolCall& call) {
    const uint64_t job = call.count("job");
    const std::shared_ptr<Command> command = call.sandbox().background.find(job);
    command->kill();
    wait_for(*command, call, never);
    return {take_result(*command, call, job).fields};
}

}  // namespace agentbox::mcp
