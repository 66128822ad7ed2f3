#include "gate/supervisor/login_store.hpp"

#include <sys/file.h>

#include <boost/json.hpp>

#include "core/base/error.hpp"
#include "core/base/strings.hpp"

namespace agentbox::gate {
namespace {

namespace json = boost::json;

constexpr int format_version = 1;
constexpr size_t most_stored = 256;
constexpr std::string_view suffix = ".json";
constexpr const char* shared_name = "shared";

Path file_in(const Path& folder, std::string_view name) {
    return folder / fmt::format("{}{}", name, suffix);
}

/// Nothing if there is no such file.
std::optional<json::object> read_record(const Path& file) {
    const auto bytes = read_file(AT_FDCWD, file.str());
    if (!bytes && errno == ENOENT) return std::nullopt;
    if (!bytes) throw SystemError("read", errno, file.str());
    json::error_code error;
    json::value record = json::parse(*bytes, error);
    const json::value* version = error ? nullptr : record.find_pointer("/version", error);
    if (version == nullptr) fail("{} is damaged; remove it, and log in again", file);
    if (*version != format_version) fail("{} is from a newer agentbox; upgrade, or remove it", file);
    return std::move(record.get_object());
}

std::string text_of(const json::object& record, std::string_view name) {
    const json::value* value = record.if_contains(name);
    return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

/// One for each id, which has one writer at a time, so the next write takes away what a killed run has left.
Path draft_in(const Path& folder, const std::string& id) {
    return folder / (id + ".draft");
}

/// In one move, and flushed: the server has already retired the token that this replaces.
void write_record(const Path& file, const std::string& id, json::object record) {
    record["version"] = format_version;
    make_private_directories(file.parent());
    const std::string draft = draft_in(file.parent(), id).str();
    unlink(draft.c_str());
    const Fd output = open_at(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (output && try_write_all(output.get(), json::serialize(record) + '\n') && fsync(output.get()) == 0 &&
        rename(draft.c_str(), file.c_str()) == 0)
        return;
    const int error = errno;
    unlink(draft.c_str());
    throw SystemError("write", error, file.str());
}

}  // namespace

LoginStore::LoginStore(const Login& login, const std::string& home, const Host& host) : login_(login) {
    if (!home.empty()) folder_ = host.own.state / "logins" / home / login.name;
}

std::optional<LoginTokens> LoginStore::read(const std::string& id) const {
    if (unsaved_.contains(id)) return unsaved_.at(id);
    const auto record = folder_ ? read_record(file_in(*folder_, id)) : std::nullopt;
    // Another profile may use the same name for another service, which must not get these tokens.
    if (!record || text_of(*record, "token_url") != login_.token_url.text) return std::nullopt;
    return LoginTokens{id, text_of(*record, "access_token"), text_of(*record, "refresh_token"),
                       text_of(*record, "id_token")};
}

std::vector<std::string> LoginStore::ids() const {
    const Fd folder = folder_ ? open_at(AT_FDCWD, folder_->str(), O_RDONLY | O_DIRECTORY) : Fd();
    std::vector<std::string> found;
    for (const DirEntry& entry : folder ? list_directory(folder.get()) : std::vector<DirEntry>()) {
        std::string id = entry.name.substr(0, LoginTokens::id_length);
        if (LoginTokens::is_id(id) && entry.name.substr(id.size()) == suffix) found.push_back(std::move(id));
    }
    return found;
}

void LoginStore::save(const LoginTokens& tokens) {
    if (unsaved_.size() >= most_stored && !unsaved_.contains(tokens.id))
        fail("this sandbox has logged in {} times", most_stored);
    unsaved_[tokens.id] = tokens;
    if (!folder_) return;
    // The oldest is not dropped instead, since one project could then end the logins of all others.
    if (const auto stored = ids(); stored.size() >= most_stored && !contains(stored, tokens.id))
        fail("{} holds {} logins; remove the old ones", *folder_, most_stored);
    write_record(file_in(*folder_, tokens.id), tokens.id,
                 {{"token_url", login_.token_url.text},
                  {"access_token", tokens.access_token},
                  {"refresh_token", tokens.refresh_token},
                  {"id_token", tokens.id_token}});
    unsaved_.erase(tokens.id);
}

void LoginStore::forget(const std::string& id) {
    unsaved_.erase(id);
    if (!folder_) return;
    unlink(draft_in(*folder_, id).c_str());
    const Path file = file_in(*folder_, id);
    if (unlink(file.c_str()) < 0 && errno != ENOENT) throw SystemError("remove", errno, file.str());
}

bool LoginStore::try_lock() {
    if (is_locked_) return false;
    // Without the folder there are no tokens that another run could have.
    Fd folder = folder_ ? open_at(AT_FDCWD, folder_->str(), O_RDONLY | O_DIRECTORY) : Fd();
    if (folder_ && !folder && errno != ENOENT) throw SystemError("open", errno, folder_->str());
    if (folder && flock(folder.get(), LOCK_EX | LOCK_NB) < 0) {
        if (errno == EWOULDBLOCK) return false;
        throw SystemError("lock", errno, folder_->str());
    }
    lock_ = std::move(folder);
    return is_locked_ = true;
}

void LoginStore::unlock() {
    if (lock_) flock(lock_.get(), LOCK_UN);  // a child of ours may have inherited the descriptor
    lock_.reset();
    is_locked_ = false;
}

void LoginStore::share(const std::string& id, const std::string& contents) const {
    write_record(file_in(folder_.value(), shared_name), id, {{"id", id}, {"contents", contents}});
}

std::optional<std::string> LoginStore::shared_contents() const {
    const auto record = folder_ ? read_record(file_in(*folder_, shared_name)) : std::nullopt;
    if (!record) return std::nullopt;
    const std::string id = text_of(*record, "id");
    return LoginTokens::is_id(id) && read(id) ? std::optional(text_of(*record, "contents")) : std::nullopt;
}

}  // namespace agentbox::gate
