#include "workspace/journal.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// A folder that is gone needs nothing undone, and one that is closed again has been dealt with.
bool is_out_of_reach(int error) {
    return error == ENOENT || error == ENOTDIR || error == ELOOP || error == EACCES;
}

}  // namespace

Journal::Journal(const Tree& destination, std::optional<int> folder)
    : destination_(destination), folder_(folder) {
    if (!folder) return;
    const std::optional<std::string> earlier = read_file(*folder, file_name, SIZE_MAX);
    if (!earlier && errno == ENOENT) return;
    if (!earlier) throw SystemError("read the journal of an interrupted apply", errno);
    // A last line that was cut short was never acted on.
    for (const std::string_view line :
         split(std::string_view(*earlier).substr(0, earlier->rfind('\n') + 1), '\n'))
        remember(decode_record(line));
    settle();
}

Journal::~Journal() {
    try {
        settle();
    } catch (const std::exception& error) {
        notice(error.what());
    }
}

std::string Journal::reserve_name(const std::string& folder) {
    constexpr size_t unguessable = 16;
    std::string path = relative::join(folder, ".agentbox-" + random_name(unguessable));
    write_down({path});
    return path;
}

void Journal::promise_mode(const std::string& folder, mode_t mode) {
    write_down({folder, mode});
    if (file_) check(fdatasync(file_.get()), "write the journal");
}

std::optional<mode_t> Journal::promised_mode(const std::string& folder) const {
    const auto found = modes_.find(folder);
    return found == modes_.end() ? std::nullopt : std::optional(found->second);
}

void Journal::open_up(const std::string& folder, mode_t access) {
    Fd handle = destination_.open(folder, O_PATH | O_DIRECTORY);
    if (!handle && errno == EACCES && !folder.empty()) {
        open_up(relative::parent(folder), S_IXUSR);
        handle = destination_.open(folder, O_PATH | O_DIRECTORY);
    }
    struct stat status {};
    if (!handle || fstat(handle.get(), &status) < 0) return;
    // Root needs no opening, and another user's folder cannot be opened.
    if ((status.st_mode & access) == access || status.st_uid != geteuid() || status.st_uid == 0) return;
    const mode_t mode = status.st_mode & ALLPERMS;
    promise_mode(folder, mode);
    check(chmod(descriptor_path(handle.get()).c_str(), mode | S_IRWXU), "open up the folder", folder);
}

void Journal::settle() {
    for (const std::string& path : staged_) {
        const Fd folder = destination_.open(relative::parent(path), O_PATH | O_DIRECTORY);
        const std::string name = relative::name(path);
        const bool is_removed =
            folder && (unlinkat(folder.get(), name.c_str(), 0) == 0 ||
                       (errno == EISDIR && unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) == 0));
        if (!is_removed && !is_out_of_reach(errno)) throw SystemError("remove the staged file", errno, path);
    }
    staged_.clear();
    for (auto promise = modes_.rbegin(); promise != modes_.rend(); ++promise) {  // contents before folders
        const Fd folder = destination_.open(promise->first, O_PATH | O_DIRECTORY);
        if (!folder && is_out_of_reach(errno)) continue;
        if (!folder || chmod(descriptor_path(folder.get()).c_str(), promise->second) < 0)
            throw SystemError("set the mode of", errno, promise->first);
    }
    modes_.clear();
    file_.reset();
    if (folder_ && unlinkat(*folder_, file_name, 0) < 0 && errno != ENOENT)
        throw SystemError("remove the journal", errno);
}

void Journal::remember(const JournalRecord& record) {
    if (record.mode) {
        modes_[record.path] = *record.mode;
    } else {
        staged_.push_back(record.path);
    }
}

void Journal::write_down(const JournalRecord& record) {
    if (folder_) {
        if (!file_)
            file_ =
                open_at(*folder_, file_name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, S_IRUSR | S_IWUSR);
        if (!file_ || !try_write_all(file_.get(), encode_record(record)))
            throw SystemError("write the journal", errno);
    }
    remember(record);
}

}  // namespace agentbox
