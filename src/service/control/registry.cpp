#include "service/control/registry.hpp"

#include <poll.h>
#include <sys/file.h>
#include <sys/un.h>

#include <thread>

#include "core/base/error.hpp"
#include "host/host.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t longest_name = 64;
constexpr std::string_view socket_suffix = ".sock";
constexpr std::string_view last_words_suffix = ".ended";

/// Both places are hidden from every sandbox. /run/user/UID is no fallback: it comes and goes with logins.
Path find_folder() {
    const auto absolute = [](const char* name) {
        const char* value = getenv(name);
        return value != nullptr && value[0] == '/' ? std::optional(Path(value)) : std::nullopt;
    };
    if (const auto runtime = absolute("XDG_RUNTIME_DIR")) return *runtime / "agentbox";
    // As in the Host, whose probing would be a large part of an exec's time.
    if (const auto state = absolute("XDG_STATE_HOME")) return *state / "agentbox/run";
    if (const auto home = absolute("HOME")) return *home / ".local/state/agentbox/run";
    return probe_host().own.state / "run";
}

std::string file_name(const Address& address, std::string_view suffix) {
    require_valid_name(address);
    return fmt::format("{}-{}{}", noun_for(address.kind), address.name, suffix);
}

/// By way of the folder's descriptor, so that it fits however long the folder's path is.
sockaddr_un socket_address(int folder, const Address& address) {
    sockaddr_un place{.sun_family = AF_UNIX};
    fmt::format("{}/{}", descriptor_path(folder), file_name(address, socket_suffix))
        .copy(place.sun_path, sizeof place.sun_path - 1);
    return place;
}

Fd new_socket(int flags) {
    return Fd(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "make a control socket"));
}

bool try_connect(const Fd& socket, const sockaddr_un& place) {
    return connect(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0;
}

bool is_listened_at(const sockaddr_un& place) {
    return try_connect(new_socket(SOCK_NONBLOCK), place) || (errno != ENOENT && errno != ECONNREFUSED);
}

}  // namespace

std::string_view noun_for(Kind kind) {
    return kind == Kind::pool ? "pool" : "sandbox";
}

bool is_valid_name(std::string_view name) {
    const auto is_alphanumeric = [](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    };
    return !name.empty() && name.size() <= longest_name && is_alphanumeric(name.front()) &&
           !any_of(name, [&](char c) { return !is_alphanumeric(c) && c != '.' && c != '_' && c != '-'; });
}

void require_valid_name(const Address& address) {
    if (is_valid_name(address.name)) return;
    fail("'{}' cannot name a {}; use up to {} letters, digits, '.', '_' and '-', the first a letter or digit",
         address.name.substr(0, 2 * longest_name), noun_for(address.kind), longest_name);
}

Registry::Registry(IfMissing if_missing) : path_(find_folder()) {
    constexpr std::string_view remedy = "or set XDG_RUNTIME_DIR to a folder of your own";
    try {
        if (if_missing == IfMissing::create) make_private_directories(path_);
        folder_ = open_at(AT_FDCWD, path_.str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (!folder_ && errno == ENOENT && if_missing == IfMissing::leave) return;
        check(folder_.get(), "open the folder of control sockets", path_.str());
    } catch (const SystemError& error) {
        if (error.names_its_remedy()) throw;
        fail("{}; make it a real folder that you own, {}", error.what(), remedy);
    }
    struct stat status {};
    check(fstat(folder_.get(), &status), "inspect", path_.str());
    if (status.st_uid != geteuid()) fail("{} belongs to another user; remove it, {}", path_, remedy);
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        fail("{} is open to other users; mend it with chmod 700, {}", path_, remedy);
}

Fd Registry::connect(const Address& address) const {
    const sockaddr_un place = socket_address(folder_.get(), address);
    if (!folder_) return {};
    const Path path = path_ / file_name(address, socket_suffix);
    Fd socket = new_socket(0);
    if (!try_connect(socket, place)) {
        if (errno == ENOENT || errno == ECONNREFUSED) return {};
        throw SystemError("connect to", errno, path.str());
    }
    if (peer_of(socket.get()).uid != geteuid()) fail("another user listens at {}; remove it", path);
    if (is_genuine_server(socket.get(), folder_.get(), path.name())) return socket;
    // One that is just ending cannot be told either.
    constexpr int patience_ms = 200;
    pollfd hang_up{socket.get(), POLLRDHUP, 0};
    poll(&hang_up, 1, patience_ms);
    if (!is_listened_at(place)) return {};
    fail(
        "{} is not served by its own supervisor, or one of us is more confined than the other; if a sandbox "
        "could write to that folder, remove the file",
        path);
}

Fd Registry::reach(const Address& address) const {
    Fd socket = connect(address);
    if (!socket) fail_for_absence(address);
    return socket;
}

void Registry::fail_for_absence(const Address& address) const {
    const std::string_view noun = noun_for(address.kind);
    if (const auto words = last_words(address))
        throw Unavailable(fmt::format("the {} {} has ended: {}", noun, address.name, *words));
    throw Unavailable(fmt::format("no {} named {} is running; {}", noun, address.name,
                                  address.kind == Kind::pool
                                      ? "see 'agentbox pool list' and 'agentbox pool start'"
                                      : "see 'agentbox ps' and 'agentbox start'"));
}

Fd Registry::open_subfolder(const std::string& name) const {
    if (mkdirat(folder_.get(), name.c_str(), S_IRWXU) < 0 && errno != EEXIST)
        throw SystemError("create a folder in", errno, path_.str());
    Fd subfolder = open_at(folder_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    check(subfolder.get(), "open", (path_ / name).str());
    return subfolder;
}

/// Held from the look at a name to the change that depends on it.
Fd Registry::lock() const {
    Fd held = open_at(folder_.get(), ".", O_RDONLY | O_DIRECTORY);
    check(retry_on_eintr([&] { return flock(held.get(), LOCK_EX); }), "lock", path_.str());
    return held;
}

Fd Registry::listen(const Address& address) const {
    const sockaddr_un place = socket_address(folder_.get(), address);
    const Fd held = lock();
    if (is_listened_at(place)) {
        throw Unavailable(fmt::format(
            "a {} named {} is running already; choose another name, or end it with 'agentbox {}stop {}'",
            noun_for(address.kind), address.name, address.kind == Kind::pool ? "pool " : "", address.name));
    }
    remove_files(address);
    Fd listener = new_socket(SOCK_NONBLOCK);
    check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place),
          "make a control socket in", path_.str());
    check(chmod(place.sun_path, S_IRUSR | S_IWUSR), "make a control socket in", path_.str());
    check(::listen(listener.get(), SOMAXCONN), "listen in", path_.str());
    return listener;
}

void Registry::withdraw(const Address& address, int last_words) const {
    if (lseek(last_words, 0, SEEK_END) == 0)
        unlinkat(folder_.get(), file_name(address, last_words_suffix).c_str(), 0);
    unlinkat(folder_.get(), file_name(address, socket_suffix).c_str(), 0);
}

std::vector<std::string> Registry::names(Kind kind) const {
    std::vector<std::string> found;
    const std::string prefix = fmt::format("{}-", noun_for(kind));
    for (const DirEntry& entry : folder_ ? list_directory(folder_.get()) : std::vector<DirEntry>()) {
        if (!entry.name.starts_with(prefix) || !entry.name.ends_with(socket_suffix)) continue;
        std::string name =
            entry.name.substr(prefix.size(), entry.name.size() - prefix.size() - socket_suffix.size());
        if (is_valid_name(name)) found.push_back(std::move(name));
    }
    std::sort(found.begin(), found.end());
    return found;
}

Fd Registry::open_last_words(const Address& address) const {
    Fd file = open_at(folder_.get(), file_name(address, last_words_suffix),
                      O_WRONLY | O_CREAT | O_EXCL | O_APPEND, S_IRUSR | S_IWUSR);
    check(file.get(), "create a file in", path_.str());
    check(retry_on_eintr([&] { return flock(file.get(), LOCK_EX); }), "lock a file in", path_.str());
    return file;
}

std::optional<std::string> Registry::last_words(const Address& address) const {
    if (!folder_) return std::nullopt;
    const Fd file =
        open_at(folder_.get(), file_name(address, last_words_suffix), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (!file) return std::nullopt;
    const sockaddr_un place = socket_address(folder_.get(), address);
    const auto was_killed = [&] {
        return !try_connect(new_socket(SOCK_NONBLOCK), place) && errno == ECONNREFUSED;
    };
    while (was_killed() && flock(file.get(), LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        std::this_thread::sleep_for(10ms);

    constexpr std::string_view prefix = "agentbox: ";
    std::vector<std::string_view> lines;
    if (was_killed()) lines.emplace_back("its supervisor was killed");
    const std::string text = read_all(file.get()).value_or("");
    for (const std::string_view line : split(text, '\n'))
        lines.push_back(line.starts_with(prefix) ? line.substr(prefix.size()) : line);
    if (lines.empty()) return std::nullopt;
    return fmt::to_string(fmt::join(lines, "; "));
}

bool Registry::clear_remains(const Address& address) const {
    if (!folder_) return false;
    const Fd held = lock();
    return !is_listened_at(socket_address(folder_.get(), address)) && remove_files(address);
}

bool Registry::remove_files(const Address& address) const {
    bool has_removed = false;
    for (const std::string_view suffix : {socket_suffix, last_words_suffix})
        has_removed |= unlinkat(folder_.get(), file_name(address, suffix).c_str(), 0) == 0;
    return has_removed;
}

}  // namespace agentbox::service
