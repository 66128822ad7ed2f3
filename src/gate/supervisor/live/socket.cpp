#include "gate/supervisor/live/socket.hpp"

#include <sys/un.h>

#include "core/base/error.hpp"
#include "host/peer.hpp"

namespace agentbox::gate::live {
namespace {

using namespace std::chrono_literals;

constexpr const char* folder_name = "net";
constexpr size_t most_clients = 16;
constexpr auto patience_with_supervisor = 10s;
constexpr auto pause_after_failure = 50ms;
/// A younger socket that refuses may be one that its supervisor is still making.
constexpr time_t seconds_until_stale = 60;

/// Empty if it does not exist.
Fd open_folder(const Host& host) {
    const Path path = host.own.state / folder_name;
    Fd folder = open_at(AT_FDCWD, path.str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!folder && errno == ENOENT) return folder;
    struct stat status {};
    check(fstat(check(folder.get(), "open", path.str()), &status), "inspect", path.str());
    if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        fail("{} is not yours alone; remove it", path);
    return folder;
}

Fd make_folder(const Host& host) {
    // Not inside another user's folder, as under `sudo -E`.
    struct stat status {};
    if (stat(host.own.state.c_str(), &status) == 0 && status.st_uid == geteuid())
        mkdir((host.own.state / folder_name).c_str(), S_IRWXU);
    Fd folder = open_folder(host);
    if (!folder) fail("cannot make a folder in {}", host.own.state);
    return folder;
}

/// By way of the folder's descriptor, so that it fits however long the folder's path is.
sockaddr_un address_of(const Fd& folder, const std::string& id) {
    sockaddr_un place{.sun_family = AF_UNIX};
    fmt::format("{}/{}", descriptor_path(folder.get()), id).copy(place.sun_path, sizeof place.sun_path - 1);
    return place;
}

Fd new_socket() {
    return Fd(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
}

/// Gives the client's pid. One that has ended is refused, so a change that it gave up on is not made later.
pid_t require_owner(int connection) {
    const ucred peer = peer_of(connection);
    const auto theirs = confinement_of(peer.pid);
    const auto ours = confinement_of(getpid());
    if (peer.uid != geteuid() || !theirs || !ours || theirs->user_namespace != ours->user_namespace ||
        theirs->seccomp_filters > ours->seccomp_filters)
        fail("a sandbox serves only its own user, and no process more confined than the one that started it");
    return peer.pid;
}

/// A socket of the wrong type learns whether anyone has the name, without waking them or filling their queue.
bool is_abandoned(const Fd& folder, const std::string& id) {
    const sockaddr_un place = address_of(folder, id);
    const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return connect(probe.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) < 0 &&
           errno == ECONNREFUSED;
}

/// Removes the sockets of killed runs, and gives the sorted ids of the others.
std::vector<std::string> sweep(const Fd& folder) {
    std::vector<std::string> ids;
    for (const DirEntry& entry : list_directory(folder.get())) {
        struct stat status {};
        if (entry.kind != FileKind::socket) continue;
        if (!is_abandoned(folder, entry.name)) {
            ids.push_back(entry.name);
        } else if (fstatat(folder.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                   status.st_mtime + seconds_until_stale < time(nullptr)) {
            unlinkat(folder.get(), entry.name.c_str(), 0);
        }
    }
    std::sort(ids.begin(), ids.end());
    return ids;
}

}  // namespace

Server::Server(const Host& host, std::string id, Handler handler)
    : id_(std::move(id)), handler_(std::move(handler)), folder_(make_folder(host)), listener_(new_socket()) {
    sweep(folder_);
    const sockaddr_un place = address_of(folder_, id_);
    check(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place), "make a socket");
    check(listen(listener_.get(), most_clients), "listen at a socket");
}

Server::~Server() {
    unlinkat(folder_.get(), id_.c_str(), 0);
}

void Server::watch(Poller& poller) {
    for (auto client = clients_.begin(); client != clients_.end(); ++client) {
        client->watch_backlog(poller);
        poller.on_readable(client->descriptor(), [this, client] {
            if (serve(*client)) clients_.erase(client);
        });
    }
    if (Clock::now() < closed_until_) return poller.at(closed_until_, [] {});
    poller.on_readable(listener_.get(), [this] { admit(); });
}

void Server::admit() {
    Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) {
        if (errno != EAGAIN) closed_until_ = Clock::now() + pause_after_failure;  // out of descriptors
        return;
    }
    if (clients_.size() == most_clients) clients_.pop_front();
    clients_.emplace_back(std::move(connection), largest_message);
}

bool Server::serve(Link& client) const {
    try {
        // Before anything is read, so that we parse no bytes of a sandbox's.
        const pid_t pid = require_owner(client.descriptor());
        const auto received = client.receive();
        if (!received) return client.has_ended();
        client.post(handler_(std::get<Question>(received->message), pid));
        return client.backlog() == 0;  // otherwise the client hangs up once it has read all
    } catch (const std::exception& error) {
        client.send_if_room(Refused{error.what()});
    }
    return true;
}

std::vector<std::string> list_ids(const Host& host) {
    const Fd folder = open_folder(host);
    return folder ? sweep(folder) : std::vector<std::string>();
}

std::optional<State> ask(const Host& host, const std::string& id, const Question& question) {
    const Fd folder = open_folder(host);
    const sockaddr_un place = address_of(folder, id);
    Link link(new_socket(), largest_message);
    if (connect(link.descriptor(), reinterpret_cast<const sockaddr*>(&place), sizeof place) < 0) {
        if (errno != ENOENT && errno != ECONNREFUSED) throw SystemError("reach the sandbox", errno, id);
        return std::nullopt;
    }
    if (peer_of(link.descriptor()).uid != geteuid() ||
        !is_genuine_server(link.descriptor(), folder.get(), id))
        fail("the sandbox {} has just ended, or one of us is more confined than the other", id);
    link.post(question);
    const auto deadline = Clock::now() + patience_with_supervisor;
    for (Poller poller; Clock::now() < deadline; poller.wait()) {
        if (auto received = link.receive()) {
            if (const auto* refused = std::get_if<Refused>(&received->message)) throw Error(refused->reason);
            return std::get<State>(std::move(received->message));
        }
        if (link.has_ended()) return std::nullopt;
        link.watch_backlog(poller);
        poller.on_readable(link.descriptor(), [] {});
        poller.at(deadline, [] {});
    }
    fail("the sandbox {} does not answer; if it is stopped, continue it with fg", id);
}

}  // namespace agentbox::gate::live
