#include "quarantine/object_store.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/base/error.hpp"
#include "sys/text.hpp"
#include "workspace/own_run.hpp"

namespace agentbox::quarantine {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 10s;

}  // namespace

ObjectStore::~ObjectStore() {
    if (!sandbox_) return;
    kill(*sandbox_, SIGTERM);
    stream_.reset();
    retry_on_eintr([&] { return waitpid(*sandbox_, nullptr, 0); });
}

void ObjectStore::start() {
    deadline_ = Clock::now() + patience;
    std::vector<std::string> arguments{"agentbox",        "run",  "--profile",        "low",   "--no-audit",
                                       "--timeout",       "11s",  "--workspace-mode", "empty", "--workspace",
                                       git_folder_.str(), "--ro", git_folder_.str()};
    for (const Path& folder : borrowed_) arguments.insert(arguments.end(), {"--ro", folder.str()});
    arguments.insert(arguments.end(), {"--", "git", "--git-dir=" + git_folder_.str(), "--no-replace-objects",
                                       "cat-file", "--batch"});
    auto [ours, theirs] = make_socket_pair();
    const pid_t child = start_own_run(arguments, host_, theirs.get(), theirs.get());
    if (child < 0) return;
    sandbox_ = child;
    stream_ = std::move(ours);
}

bool ObjectStore::receive_more() {
    std::array<char, size_t{16} << 10> block;
    const auto time_left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline_.value_or(Clock::now()) - Clock::now());
    pollfd readable{stream_.get(), POLLIN, 0};
    const bool is_ready = time_left > 0ms && poll(&readable, 1, static_cast<int>(time_left.count())) > 0;
    const ssize_t count =
        is_ready ? recv(stream_.get(), block.data(), std::min(block.size(), bytes_left_), 0) : -1;
    if (count <= 0) {
        stream_.reset();
        return false;
    }
    received_.append(block.data(), count);
    bytes_left_ -= count;
    return true;
}

/// The answer is "ID missing", or "ID TYPE SIZE" and the content, each with a newline.
std::optional<std::string> ObjectStore::ask_for(const git::ObjectId& id) {
    const std::string question = id + '\n';
    if (send(stream_.get(), question.data(), question.size(), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return std::nullopt;
    while (received_.find('\n') == std::string::npos) {
        if (!receive_more()) return std::nullopt;
    }
    const std::string header = received_.substr(0, received_.find('\n'));
    received_.erase(0, header.size() + 1);
    const std::vector<std::string_view> words = split(header, ' ');
    const auto size = words.size() == 3 ? parse_unsigned(words[2]) : std::nullopt;
    if (!size) return std::nullopt;
    while (received_.size() <= *size) {
        if (!receive_more()) return std::nullopt;
    }
    std::string content = received_.substr(0, *size);
    received_.erase(0, *size + 1);
    if (git::id_of(words[1], content, id.size()) != id) return std::nullopt;
    return content;
}

const std::string* ObjectStore::read(const git::ObjectId& id) {
    if (!deadline_) start();
    auto known = objects_.find(id);
    if (known == objects_.end()) known = objects_.emplace(id, stream_ ? ask_for(id) : std::nullopt).first;
    const std::optional<std::string>& content = known->second;
    return content ? &*content : nullptr;
}

}  // namespace agentbox::quarantine
