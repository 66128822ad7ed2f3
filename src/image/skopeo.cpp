#include "image/skopeo.hpp"

#include <poll.h>

#include <array>
#include <cctype>

#include "core/base/error.hpp"
#include "image/child.hpp"
#include "image/entry.hpp"
#include "image/logins.hpp"
#include "plan/resolve.hpp"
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

/// What any program needs to start, to look up a name and to check a certificate.
constexpr std::string_view system_files =
    "/usr /bin /lib /lib64 /nix/store /gnu/store /etc/ld.so.cache /etc/localtime /etc/passwd /etc/group "
    "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services "
    "/etc/protocols "
    "/etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/ssl/openssl.cnf /etc/pki/tls/cacert.pem /etc/pki/ca-trust "
    "/etc/ca-certificates /var/lib/ca-certificates /etc/crypto-policies /proc/sys/crypto";
constexpr std::string_view passed_variables =
    "PATH LD_LIBRARY_PATH GODEBUG SSL_CERT_FILE SSL_CERT_DIR CONTAINERS_REGISTRIES_CONF HTTP_PROXY "
    "HTTPS_PROXY "
    "NO_PROXY http_proxy https_proxy no_proxy";

std::vector<Path> readable_files(const Host& host, const Path& skopeo, std::vector<Path> files) {
    for (const std::string_view path : split(system_files, ' ')) files.emplace_back(path);
    // Such as a conda environment.
    const Path program = resolve(*host.files, skopeo.str()).path;
    files.push_back(program);
    for (const char* part : {"lib", "lib64", "etc/containers/policy.json", "etc/containers/registries.conf"})
        files.push_back(program.parent().parent() / part);
    const std::string libraries = host.variable("LD_LIBRARY_PATH");
    const std::string certificates =
        fmt::format("/etc/ssl/certs:/etc/pki/tls/certs:{}:{}", host.variable("SSL_CERT_DIR"),
                    host.variable("SSL_CERT_FILE"));
    for (const std::string_view path : split(libraries, ':')) {
        if (path.starts_with('/')) files.emplace_back(path);
    }
    for (const std::string_view path : split(certificates, ':')) {
        if (!path.starts_with('/')) continue;
        files.emplace_back(path);
        for (const DirEntry& entry : host.files->list(resolve(*host.files, path).path)) {
            if (entry.kind == FileKind::symlink) files.push_back(Path(path) / entry.name);
        }
    }
    for (Path& path : files) path = resolve(*host.files, path.str()).path;
    return files;
}

std::map<std::string, std::string> environment_for(const Host& host, const Path& home) {
    std::map<std::string, std::string> environment{{"HOME", home.str()},
                                                   {"TMPDIR", home.str()},
                                                   {"XDG_RUNTIME_DIR", home.str()},
                                                   {"REGISTRY_AUTH_FILE", "/dev/stdin"}};
    for (const auto& [name, value] : host.environment) {
        if (contains(split(passed_variables, ' '), name)) environment[name] = value;
    }
    return environment;
}

/// It has no name, so that no crash leaves a login on the disk.
Fd unnamed_file(const Path& folder, std::string_view content) {
    const Path path = folder / "logins";
    Fd file = open_at(AT_FDCWD, path.str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (!file || unlink(path.c_str()) < 0 || !try_write_all(file.get(), content))
        throw SystemError("write", errno, path.str());
    return file;
}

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
    if (auto program = find_on_path(host, "skopeo")) return std::move(*program);
    fail("image pull needs skopeo, which is not on PATH; install the package 'skopeo'");
}

Path Skopeo::download(const ImportRequest& request, const Path& folder, Progress& progress) const {
    constexpr int poll_milliseconds = 100;
    constexpr size_t kept_output = 4096;
    const Path home = folder / "home";
    Path layout = folder / "layout";
    make_private_directories(layout);
    make_skopeos_home(host_, home);
    const RegistrySettings settings = find_registry_settings(host_, request.source);
    const Fd logins = unnamed_file(folder, logins_for(host_, settings));
    const Reach reach{readable_files(host_, program_, settings.files), folder};
    Pipe output = make_pipe();
    Child child({command_for(program_, request),
                 environment_for(host_, home),
                 layout,
                 {logins.get(), output.write.get(), output.write.get()},
                 [&] { confine_(reach); }});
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
        const uint64_t size = size_of_layout(layout);
        if (request.limits.size && size > request.limits.size->count) fail_as_too_large(*request.limits.size);
        if (progress.is_due()) progress.show(fmt::format("downloading: {} so far", rounded_size(size)));
    }
    if (child.succeeded()) return layout;
    const std::string cause = cause_in(said);
    const bool is_plain_http = cause.find("HTTP response to HTTPS client") != std::string::npos;
    fail("skopeo cannot pull {}: {}; {}", request.source, cause,
         is_plain_http ? "for a registry without TLS add --insecure"
                       : "check the reference, and for a private image run 'skopeo login'");
}

}  // namespace agentbox::image
