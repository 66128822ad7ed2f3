#include "audit/writer.hpp"

#include <csignal>

#include "core/base/error.hpp"

namespace agentbox::audit {
namespace {

constexpr int append_flags = O_RDWR | O_CREAT | O_APPEND;

/// Ctrl-Z must not stop us with the lock in hand, and the caller's `ulimit -f` must not kill us.
class Undisturbed {
public:
    Undisturbed() {
        sigset_t held;
        sigemptyset(&held);
        sigaddset(&held, SIGTSTP);
        sigaddset(&held, SIGXFSZ);
        pthread_sigmask(SIG_BLOCK, &held, &before_);
    }
    Undisturbed(const Undisturbed&) = delete;
    ~Undisturbed() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    static void forget_size_signal() {
        sigset_t size;
        sigemptyset(&size);
        sigaddset(&size, SIGXFSZ);
        const timespec no_wait{};
        sigtimedwait(&size, nullptr, &no_wait);
    }

private:
    sigset_t before_{};
};

struct Tail {
    std::optional<Head> head;  ///< of the last record
    std::string torn;          ///< what follows the last newline, unless that is a whole record
    bool lacks_newline = false;
};

Tail tail_of(const LogFile& file) {
    const auto last_bytes = [&](uint64_t count) {
        return file.read(file.size - std::min(count, file.size), std::min(count, file.size));
    };
    if (file.size == 0) return {};
    if (const std::string end = last_bytes(longest_links); end.ends_with('\n')) {
        if (const auto links = links_of({end.data(), end.size() - 1})) return {links->own};
    }

    // A crash or an editor has been here. Lines that are whole stay, for `verify` to find.
    Tail tail;
    const std::string bytes = last_bytes(2 * longest_line);
    const size_t last_line_at = bytes.rfind('\n') + 1;
    std::string_view rest = bytes;
    if (const std::string_view last = rest.substr(last_line_at); !last.empty()) {
        tail.lacks_newline = last.size() > longest_line || parse_line(last);
        if (!tail.lacks_newline) tail.torn = last;
        rest.remove_suffix(tail.torn.size());
    }
    while (!rest.empty() && !tail.head) {
        const size_t line_at = rest.rfind('\n') + 1;
        if (const auto links = links_of(rest.substr(line_at))) tail.head = links->own;
        rest = rest.substr(0, std::max<size_t>(line_at, 1) - 1);
    }
    return tail;
}

Head head_of_rotated(const LogFolder& folder, const std::string& name) {
    return tail_of(folder.open(name, O_RDONLY)).head.value_or(Head());
}

void write_whole(const LogFolder& folder, LogFile& file, std::string_view bytes) {
    if (try_write_all(file.descriptor.get(), bytes)) {
        file.size += bytes.size();
        return;
    }
    const int error = errno;
    if (error == EFBIG) Undisturbed::forget_size_signal();
    std::ignore = ftruncate(file.descriptor.get(), static_cast<off_t>(file.size));  // or the next writer will
    throw SystemError("write", error, folder.path_of(file.name));
}

/// Makes `file` end in a whole line, and gives the head to go on from.
Head mend(const LogFolder& folder, LogFile& file) {
    const Tail tail = tail_of(file);
    Head head = tail.head.value_or(Head());
    if (!tail.head) {
        const std::vector<std::string> older = folder.rotated_files();
        if (!older.empty()) head = head_of_rotated(folder, older.back());
    }
    if (tail.lacks_newline) write_whole(folder, file, "\n");
    if (tail.torn.empty()) return head;

    file.size -= tail.torn.size();
    check(ftruncate(file.descriptor.get(), static_cast<off_t>(file.size)), "mend", folder.path_of(file.name));
    const std::string members =
        fmt::format(R"({{"bytes":{},"sha256":"{}"}})", tail.torn.size(), sha256(tail.torn));
    write_whole(folder, file, seal({"torn", members}, head));
    return head;
}

/// The chain says first what goes, so that `verify` can tell this from a removal.
void drop_oldest(const LogFolder& folder, uint64_t most_files, LogFile& file, Head& head) {
    std::vector<std::string> doomed = folder.rotated_files();
    if (doomed.size() < most_files) return;
    doomed.resize(doomed.size() + 1 - most_files);
    const std::string members =
        fmt::format(R"({{"through":{}}})", head_of_rotated(folder, doomed.back()).seq);
    write_whole(folder, file, seal({"drop", members}, head));
    check(fdatasync(file.descriptor.get()), "flush", folder.path_of(file.name));
    for (const std::string& name : doomed) unlinkat(folder.descriptor(), name.c_str(), 0);
}

}  // namespace

void append(const LogFolder& folder, const AuditPolicy& policy, const Event& event) {
    const Undisturbed undisturbed;
    Fd lock = folder.lock();
    LogFile file = folder.open(current_file, append_flags);
    Head head = mend(folder, file);
    if (policy.max_size && file.size >= policy.max_size->count) {
        folder.rotate();
        file = folder.open(current_file, append_flags);
    }
    const bool is_new = file.size == 0;
    if (is_new && policy.max_files) drop_oldest(folder, *policy.max_files, file, head);
    write_whole(folder, file, seal(event, head));
    lock.reset();

    if (!policy.required) return;
    check(fdatasync(file.descriptor.get()), "flush", folder.path_of(file.name));
    if (is_new) check(fsync(folder.descriptor()), "flush the folder of", folder.path_of(file.name));
}

}  // namespace agentbox::audit
