#include "changes/file_server.hpp"

#include <malloc.h>
#include <sys/socket.h>

#include "core/base/error.hpp"

namespace agentbox {

FileServer::~FileServer() {
    if (!thread_.joinable()) return;
    shutdown(connections_.front().get(), SHUT_RDWR);
    thread_.join();
}

void FileServer::add(Fd connection) {
    connections_.push_back(std::move(connection));
    start_next();
}

void FileServer::watch(Poller& poller) {
    if (thread_.joinable()) poller.on_readable(notes_.read.get(), [this] { hear_note(); });
}

void FileServer::start_next() {
    const auto work = [this](int connection) {
        const auto tell = [&](Note note) { std::ignore = write(notes_.write.get(), &note, sizeof note); };
        try {
            serve_(connection, [&](bool wanted) { tell(wanted ? Note::pause : Note::resume); });
        } catch (const std::exception&) {
            shutdown(connection, SHUT_RDWR);  // the client is gone, and with it anyone to tell
        }
        tell(Note::done);
    };
    while (!thread_.joinable() && !connections_.empty()) {
        try {
            thread_ = std::thread(work, connections_.front().get());
        } catch (const std::system_error&) {
            shutdown(connections_.front().get(), SHUT_RDWR);
            connections_.pop_front();  // one client fails, and the sandbox lives
        }
    }
}

void FileServer::hear_note() {
    Note note{};
    if (read(notes_.read.get(), &note, sizeof note) != sizeof note) return;
    if (note != Note::done) return pause_(note == Note::pause);
    thread_.join();
    connections_.pop_front();
    malloc_trim(0);  // an idle sandbox should be small again
    start_next();
}

}  // namespace agentbox
