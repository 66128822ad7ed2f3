#include "image/skopeo.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cctype>
#include <csignal>

#include "image/entry.hpp"
#include "plan/resolve.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

std::vector<std::string> command_for(const Path& skopeo, const ImportRequest& request) {
    const Platform& platform = request.choice.platform;
    std::vector<std::string> words{skopeo.str(), fmt::format("--override-os={}", platform.os),
                                   fmt::format("--override-arch={}", platform.architecture)};
    if (!platform.variant.empty()) words.push_back(fmt::format("--override-variant={}", platform.variant));
    // The signature policy is still applied. A layout has no place for signatures.
    words.insert(words.end(), {"copy", "--quiet", "--remove-signatures"});
    if (request.is_registry_insecure) words.emplace_back("--src-tls-verify=false");
    // A relative path, because a colon in the store's would end it.
    words.insert(words.end(), {fmt::format("docker://{}", request.source), "oci:.:image"});
    return words;
}

/// A program that does not outlive this object, or this process.
class Child {
public:
    Child(const std::vector<std::string>& words, const Path& folder, int output) {
        std::vector<char*> arguments;
        arguments.reserve(words.size() + 1);
        for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
        arguments.push_back(nullptr);
        const pid_t parent = getpid();
        signal(SIGCHLD, SIG_DFL);  // if our caller ignores it, there is no status to wait for
        pid_ = check(fork(), "start", words.front());
        if (pid_ != 0) return;
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
            chdir(folder.c_str()) == 0) {
            execv(arguments.front(), arguments.data());
        }
        perror(arguments.front());
        _exit(EXIT_FAILURE);
    }
    Child(const Child&) = delete;
    ~Child() {
        if (pid_ > 0 && kill(pid_, SIGKILL) == 0) succeeded();
    }

    /// Waits for its end.
    bool succeeded() {
        int status = -1;
        const pid_t pid = std::exchange(pid_, 0);
        retry_on_eintr([&] { return waitpid(pid, &status, 0); });
        return status == 0;
    }

private:
    pid_t pid_ = 0;
};

uint64_t size_of_layout(const Path& layout) {
    uint64_t size = 0;
    for (const Path& place : {layout, layout / "blobs/sha256"}) {  // a blob moves there when it is whole
        const Fd folder = open_at(AT_FDCWD, place.str(), O_RDONLY | O_DIRECTORY);
        for (const DirEntry& entry : folder ? list_directory(folder.get()) : std::vector<DirEntry>()) {
            struct stat status {};
            if (entry.kind == FileKind::file && fstatat(folder.get(), entry.name.c_str(), &status, 0) == 0)
                size += status.st_size;
        }
    }
    return size;
}

/// skopeo's last line, without its logger's dress.
std::string cause_in(std::string_view output) {
    const std::vector<std::string_view> lines = split(output, '\n');
    if (lines.empty()) return "it gave no reason";
    constexpr std::string_view key = " msg=";
    const size_t at = lines.back().find(key);
    std::string cause(at == std::string_view::npos ? lines.back() : lines.back().substr(at + key.size()));
    std::erase_if(cause, [](char letter) { return letter == '"' || letter == '\\'; });
    return cause;
}

}  // namespace

std::string parse_reference(std::string_view text) {
    constexpr std::string_view transport = "docker://";
    if (text.starts_with(transport)) text.remove_prefix(transport.size());
    const auto is_odd = [](unsigned char letter) {
        return std::isalnum(letter) == 0 && !contains(std::string_view("-_.:@/[]"), letter);
    };
    if (text.empty() || any_of(text, is_odd) || text.find("//") != std::string_view::npos)
        fail("'{}' is not a reference; write [REGISTRY/]NAME[:TAG][@DIGEST]", text);
    return std::string(text);
}

Path find_skopeo(const Host& host) {
    const std::string path = host.variable("PATH");
    for (const std::string_view folder : split(path.empty() ? "/usr/bin" : std::string_view(path), ':')) {
        // Never from the current folder, which may be a project that nobody trusts.
        Path program = Path(folder) / "skopeo";
        if (folder.starts_with('/') && resolve(*host.files, program.str()).info.kind == FileKind::file &&
            access(program.c_str(), X_OK) == 0) {
            return program;
        }
    }
    fail("image pull needs skopeo, which is not on PATH; install the package 'skopeo'");
}

void download(const Path& skopeo, const ImportRequest& request, const Path& folder, Progress& progress) {
    constexpr int poll_milliseconds = 100;
    constexpr size_t kept_output = 4096;
    make_private_directories(folder);
    Pipe output = make_pipe();
    Child child(command_for(skopeo, request), folder, output.write.get());
    output.write.reset();
    std::string said;
    const Chunks chunks = chunks_of(output.read.get(), "skopeo's output");
    for (bool is_open = true; is_open;) {
        pollfd readable{output.read.get(), POLLIN, 0};
        if (poll(&readable, 1, poll_milliseconds) > 0) {
            const std::string_view chunk = chunks();
            is_open = !chunk.empty();
            said += chunk;
            said.erase(0, said.size() - std::min(said.size(), kept_output));
        }
        const uint64_t size = size_of_layout(folder);
        if (request.limits.size && size > request.limits.size->count) fail_as_too_large(*request.limits.size);
        if (progress.is_due()) progress.show(fmt::format("downloading: {} so far", rounded_size(size)));
    }
    if (child.succeeded()) return;
    const std::string cause = cause_in(said);
    const bool is_plain_http = cause.find("HTTP response to HTTPS client") != std::string::npos;
    fail("skopeo cannot pull {}: {}; {}", request.source, cause,
         is_plain_http ? "for a registry without TLS add --insecure"
                       : "check the reference, and for a private image run 'skopeo login'");
}

}  // namespace agentbox::image
