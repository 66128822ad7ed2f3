// The caller's variables that point at certificates and at the system's data. One that points at something
// shown stays as it is. A file of certificates often holds a key too, so of any other only those are copied.

#include "plan/bundle_variables.hpp"
#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Each names a folder of trusted certificates.
constexpr std::string_view certificate_folders[] = {"SSL_CERT_DIR", "GIT_SSL_CAPATH"};
/// Each names folders of the system's data.
constexpr std::string_view data_variables[] = {
    "TZDIR", "LOCPATH", "LOCALE_ARCHIVE", "TERMINFO", "TERMINFO_DIRS", "FONTCONFIG_FILE", "FONTCONFIG_PATH"};
constexpr size_t most_in_a_folder = 512;

std::string certificates_in(std::string_view text) {
    bool is_inside = false;
    return filter_lines(text, [&](std::string_view line) {
        if (line.starts_with("-----BEGIN ")) is_inside = line.ends_with(" CERTIFICATE-----");
        return line.starts_with("-----END ") ? std::exchange(is_inside, false) : is_inside;
    });
}

/// Whether this is a JKS file with trusted certificates and no key. In PKCS #12 that cannot be seen.
bool is_java_trust_store(std::string_view store) {
    bool is_short = false;
    const auto take = [&](size_t size) {
        is_short |= size > store.size();
        const std::string_view bytes = store.substr(0, size);
        store.remove_prefix(bytes.size());
        return bytes;
    };
    const auto number = [&](size_t size) {
        size_t value = 0;
        for (const char byte : take(size)) value = value << 8 | static_cast<unsigned char>(byte);
        return value;
    };
    constexpr size_t magic = 0xfeedfeed;
    constexpr size_t trusted_certificate = 2;
    constexpr size_t version = 2;
    if (number(4) != magic) return false;
    if (number(4) != version) return false;
    for (size_t left = number(4); left > 0; --left) {
        if (number(4) != trusted_certificate) return false;
        take(number(2) + 8);  // the alias and the date
        take(number(2));      // the type
        take(number(4));
    }
    return !is_short;
}

class Pointers {
public:
    explicit Pointers(Draft& draft) : draft_(draft) {}

    /// Where the sandbox finds the host's `path`, if it is shown.
    std::optional<Path> shown_at(const std::string& path) const {
        if (!path.starts_with('/')) return std::nullopt;
        const Resolved found = resolve(draft_.files, path);
        if (!found.exists()) return std::nullopt;
        if (draft_.is_shown(found.path) || (draft_.workspace && draft_.workspace->contains(found.path)))
            return found.path;
        return std::nullopt;
    }

    std::optional<Path> certificates_at(const std::string& path) {
        if (auto shown = shown_at(path); shown || !path.starts_with('/')) return shown;
        const Resolved found = resolve(draft_.files, path);
        if (const auto known = copies_.find(found.path); known != copies_.end()) return known->second;
        const Path copy = folder_of_copies() / fmt::format("host-{}", copies_.size());
        const bool has_any = found.is_folder() ? copy_folder(found, copy) : copy_certificates(found, copy);
        return has_any ? std::optional(copies_[found.path] = copy) : std::nullopt;
    }

    std::optional<Path> java_store_at(const std::string& path) {
        if (auto shown = shown_at(path); shown || !path.starts_with('/')) return shown;
        auto store = read(resolve(draft_.files, path));
        if (!store || !is_java_trust_store(*store)) return std::nullopt;
        const Path copy = folder_of_copies() / "host.jks";
        draft_.add_file(copy, std::move(*store));
        return copy;
    }

private:
    Path folder_of_copies() const { return draft_.plan.host_scratch.value_or(Path("/etc")); }

    std::optional<std::string> read(const Resolved& file) const {
        if (file.info.kind != FileKind::file || draft_.is_redirected(file)) return std::nullopt;
        return draft_.files.read(file.path);
    }

    bool copy_certificates(const Resolved& file, const Path& copy) {
        const std::string certificates = certificates_in(read(file).value_or(""));
        if (!certificates.empty()) draft_.add_file(copy, certificates);
        return !certificates.empty();
    }

    /// OpenSSL looks a certificate up by the hash of its subject.
    bool copy_folder(const Resolved& folder, const Path& copy) {
        size_t count = 0;
        for (const DirEntry& entry : draft_.files.list(folder.path)) {
            if (count < most_in_a_folder && !draft_.is_redirected(folder) &&
                name_matches("????????.[0-9]", entry.name) &&
                copy_certificates(resolve(draft_.files, entry.name, folder.path), copy / entry.name))
                ++count;
        }
        return count > 0;
    }

    Draft& draft_;
    std::map<Path, Path> copies_;
};

}  // namespace

void pass_system_variables(Draft& draft) {
    Pointers pointers(draft);
    for (const auto& [name, value] : draft.host.environment) {
        if (contains(bundle_variables, name) || contains(certificate_folders, name)) {
            if (const auto path = pointers.certificates_at(value)) draft.tool_environment[name] = path->str();
        } else if (contains(data_variables, name)) {
            std::vector<Path> shown;
            for (const std::string_view entry : split(value, ':')) {
                if (const auto path = pointers.shown_at(std::string(entry))) shown.push_back(*path);
            }
            if (!shown.empty()) draft.tool_environment[name] = fmt::format("{}", fmt::join(shown, ":"));
        }
    }
    // The other options may hold a password. Java needs none to read a JKS file or its own stock store.
    constexpr std::string_view trust_store = "-Djavax.net.ssl.trustStore=";
    const std::string options = draft.host.variable("JAVA_TOOL_OPTIONS");
    for (const std::string_view option : split(options, ' ')) {
        if (!option.starts_with(trust_store)) continue;
        if (const auto path = pointers.java_store_at(std::string(option.substr(trust_store.size()))))
            draft.tool_environment["JAVA_TOOL_OPTIONS"] = fmt::format("{}{}", trust_store, *path);
    }
}

}  // namespace agentbox
