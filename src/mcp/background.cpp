#include "mcp/background.hpp"

#include <algorithm>

#include "core/base/error.hpp"

namespace agentbox::mcp {
namespace {

constexpr ptrdiff_t most_running = 16;
constexpr size_t most_remembered = 64;

std::optional<int> exit_code_of(Command& command) {
    return command.with_state([](const Command::State& state) {
        return state.result ? std::optional(state.result->exit_code) : std::nullopt;
    });
}

}  // namespace

uint64_t Background::start(const std::string& sandbox, Errand errand) {
    const std::scoped_lock lock(mutex_);
    const auto is_running = [](const auto& entry) { return !exit_code_of(*entry.second.command); };
    if (std::ranges::count_if(jobs_, is_running) >= most_running)
        fail("{} background commands are running; end one with stop_command", most_running);
    if (jobs_.size() == most_remembered) jobs_.erase(std::ranges::find_if_not(jobs_, is_running));
    auto command = std::make_shared<Command>(sandbox, std::move(errand));
    jobs_[++last_] = {std::move(command)};
    return last_;
}

std::shared_ptr<Command> Background::find(uint64_t job) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = jobs_.find(job); found != jobs_.end()) return found->second.command;
    std::vector<uint64_t> known;
    for (const auto& entry : jobs_) known.push_back(entry.first);
    fail("this sandbox has no job {}; it has [{}]", job, fmt::join(known, ", "));
}

void Background::settle(uint64_t job) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = jobs_.find(job); found != jobs_.end()) found->second.is_settled = true;
}

void Background::tell_of_endings(News& news) {
    const std::scoped_lock lock(mutex_);
    for (auto& [number, job] : jobs_) {
        const std::optional<int> code = job.is_settled ? std::nullopt : exit_code_of(*job.command);
        if (!code) continue;
        job.is_settled = true;
        news.note(
            fmt::format("job {} has ended with exit code {}; read_output has its output", number, *code));
    }
}

}  // namespace agentbox::mcp
