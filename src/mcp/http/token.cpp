#include "mcp/http/token.hpp"

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp::http {
namespace {

constexpr size_t usual_length = 40;
constexpr size_t shortest = 16;
constexpr size_t largest_file = 4096;

/// Under another name first, so that a second server never reads half of it.
void make_token(const Path& file) {
    const std::string draft = fmt::format("{}.{}", file, random_name(8));
    const Fd made = open_at(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    check(made.get(), "create", file.str());
    const bool is_there = try_write_all(made.get(), random_name(usual_length) + '\n') &&
                          (link(draft.c_str(), file.c_str()) == 0 || errno == EEXIST);
    const int error = errno;
    unlink(draft.c_str());
    if (!is_there) throw SystemError("create", error, file.str());
}

}  // namespace

std::string read_token(const Path& file) {
    if (access(file.c_str(), F_OK) != 0) make_token(file);
    const Fd opened = open_at(AT_FDCWD, file.str(), O_RDONLY | O_NONBLOCK);
    struct stat status {};
    check(opened ? fstat(opened.get(), &status) : -1, "read", file.str());
    if (status.st_uid != geteuid() && status.st_uid != 0)
        fail("{} belongs to another user, who knows the token; name a file of your own", file);
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        fail("other users can reach the token in {0}; run `chmod 600 {0}`", file);
    const std::optional<std::string> content = read_all(opened.get(), largest_file);
    if (!content) throw SystemError("read", errno, file.str());
    std::string token(trim(replaced(*content, "\xEF\xBB\xBF", "")));
    if (token.size() < shortest || any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
        fail("{} must hold one word of at least {} characters; remove it to get a new token", file, shortest);
    return token;
}

}  // namespace agentbox::mcp::http
