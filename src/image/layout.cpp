#include "image/layout.hpp"

#include <boost/json/parse.hpp>
#include <set>

#include "core/base/error.hpp"
#include "image/digest.hpp"
#include "image/look_up.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

namespace json = boost::json;

constexpr size_t largest_json = size_t{4} << 20;  // what registries accept for a manifest
constexpr size_t most_documents = 256;
constexpr size_t most_layers = 512;

/// Null where `value` has no such member.
const json::value& member(const json::value& value, json::string_view key) {
    static const json::value null;
    const json::value* found = value.is_object() ? value.get_object().if_contains(key) : nullptr;
    return found != nullptr ? *found : null;
}

std::string text_of(const json::value& value) {
    return value.is_string() ? std::string(value.get_string()) : std::string();
}

/// Go writes null for an empty list.
const json::array& items_of(const json::value& value) {
    static const json::array none;
    return value.is_array() ? value.get_array() : none;
}

Platform platform_of(const json::value& value) {
    return {text_of(member(value, "os")), text_of(member(value, "architecture")),
            text_of(member(value, "variant"))};
}

std::vector<std::string> references_of(const json::value& image) {
    std::vector<std::string> names;
    for (const json::value& tag : items_of(member(image, "RepoTags"))) names.push_back(text_of(tag));
    for (const char* key : {"org.opencontainers.image.ref.name", "io.containerd.image.name"})
        names.push_back(text_of(member(member(image, "annotations"), key)));
    std::erase(names, "");
    return names;
}

std::string blob_file(const std::string& digest) {
    require_digest_form(digest);
    return fmt::format("blobs/sha256/{}", digest.substr(digest.find(':') + 1));
}

/// A root may have a manifest.json of its own, such as a web page's.
bool has_docker_manifest(const FilesInRoot& folder) {
    const std::string text = folder.read(Path("manifest.json")).value_or("");
    return text.find("\"Config\"") != std::string::npos && text.find("\"Layers\"") != std::string::npos;
}

class Layout {
public:
    Layout(const FilesInRoot& folder, const Choice& choice) : folder_(folder), choice_(choice) {}

    Contents read_oci() {
        const json::value index = parse(read("index.json"), "index.json");
        // Docker writes both forms, and some versions leave an image without a tag out of this one.
        if (member(index, "manifests").is_null() && has_docker_manifest(folder_)) return read_docker_save();
        const std::optional<json::value> manifest =
            find_manifest(chosen(items_of(member(index, "manifests"))));
        if (!manifest) fail_for_platform();
        std::vector<Layer> layers;
        for (const json::value& layer : items_of(member(*manifest, "layers"))) {
            const std::string digest = text_of(member(layer, "digest"));
            layers.push_back({blob_file(digest), digest});
        }
        return with_configuration(read_blob(member(*manifest, "config")), std::move(layers));
    }

    Contents read_docker_save() {
        const json::value image = chosen(items_of(parse(read("manifest.json"), "manifest.json"))).front();
        std::vector<Layer> layers;
        for (const json::value& file : items_of(member(image, "Layers"))) layers.push_back({text_of(file)});
        // The configuration's digest is recorded only as its file's name.
        const std::string name = text_of(member(image, "Config"));
        const std::string configuration = read(name);
        const std::string file(Path(name).name());
        const size_t start = file.find(':') + 1;
        const std::string digest = fmt::format("sha256:{}", file.substr(start, file.find('.') - start));
        require_digest_form(digest);
        require_digest(digest_of(configuration), digest, name);
        return with_configuration(configuration, std::move(layers));
    }

private:
    std::string read(const std::string& name) {
        if (++documents_ > most_documents) fail("the image's indexes name over {} others", most_documents);
        const auto text = read_all(open_in_layout(folder_, name).get(), largest_json);
        if (!text && errno == EFBIG) fail("the image's {} is over {}M", name, largest_json >> 20);
        if (!text) throw SystemError("read the image's", errno, name);
        return *text;
    }

    std::string read_blob(const json::value& descriptor) {
        const std::string digest = text_of(member(descriptor, "digest"));
        std::string text = read(blob_file(digest));
        require_digest(digest_of(text), digest, blob_file(digest));
        return text;
    }

    static json::value parse(std::string_view text, std::string_view what) {
        constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
        if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
        json::error_code error;
        json::value value = json::parse(text, error);
        if (error) fail("the image's {} is not JSON ({}); fetch the image again", what, error.message());
        return value;
    }

    /// The entries for one image, which may be several, one a platform.
    json::array chosen(const json::array& images) const {
        json::array matching;
        std::set<std::string> names;
        std::set<std::string> distinct;
        for (const json::value& image : images) {
            if (!member(member(image, "annotations"), "io.containerd.manifest.subject").is_null())
                continue;  // a signature or attestation of another entry
            const std::vector<std::string> references = references_of(image);
            names.insert(references.begin(), references.end());
            if (!choice_.reference.empty() && !contains(references, choice_.reference)) continue;
            matching.push_back(image);
            if (suits(platform_of(member(image, "platform")), choice_.platform) &&
                (!references.empty() || member(image, "platform").is_null())) {
                distinct.insert(text_of(member(image, "digest")) + text_of(member(image, "Config")));
            }
        }
        if (images.empty()) fail("the layout lists no image");
        if (!matching.empty() && distinct.size() <= 1) return matching;
        const std::string problem =
            matching.empty() ? fmt::format("no image '{}'", choice_.reference) : "several images";
        if (names.empty()) fail("the source holds {}, and names none; save one image alone", problem);
        fail("the source holds {}; choose with --ref from: {}", problem, fmt::join(names, ", "));
    }

    std::optional<json::value> find_manifest(const json::array& descriptors) {
        for (const json::value& descriptor : descriptors) {
            const Platform platform = platform_of(member(descriptor, "platform"));
            if (!suits(platform, choice_.platform)) {
                if (platform.os != "unknown") other_platforms_.insert(name_of(platform));  // an attestation
                continue;
            }
            json::value document = parse(read_blob(descriptor), "manifest");
            if (member(document, "manifests").is_null()) return document;
            if (auto manifest = find_manifest(items_of(member(document, "manifests")))) return manifest;
        }
        return std::nullopt;
    }

    [[noreturn]] void fail_for_platform() const {
        fail("the image is not for {}; with --platform it can be imported for: {}", name_of(choice_.platform),
             fmt::join(other_platforms_, ", "));
    }

    Contents with_configuration(const std::string& text, std::vector<Layer> layers) {
        const json::value configuration = parse(text, "configuration");
        if (const Platform platform = platform_of(configuration); !suits(platform, choice_.platform)) {
            other_platforms_.insert(name_of(platform));
            fail_for_platform();
        }
        const json::array& digests = items_of(member(member(configuration, "rootfs"), "diff_ids"));
        if (layers.size() > most_layers) fail("the image has over {} layers; flatten it", most_layers);
        if (layers.empty() || digests.size() != layers.size()) {
            fail("the manifest lists {} layers and the configuration {}, so this is no container image",
                 layers.size(), digests.size());
        }
        for (size_t i = 0; i < layers.size(); ++i) {
            layers[i].content_digest = text_of(digests[i]);
            require_digest_form(layers[i].content_digest);
        }
        Contents contents{.digest = digest_of(text), .layers = std::move(layers)};
        for (const json::value& item : items_of(member(member(configuration, "config"), "Env"))) {
            const std::string variable = text_of(item);
            const size_t equals = variable.find('=');
            if (equals != 0 && equals != std::string::npos && variable.find('\0') == std::string::npos)
                contents.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
        }
        return contents;
    }

    const FilesInRoot& folder_;
    const Choice& choice_;
    std::set<std::string> other_platforms_;
    size_t documents_ = 0;
};

}  // namespace

std::optional<Contents> read_layout(const FilesInRoot& folder, const Choice& choice) {
    Layout layout(folder, choice);
    if (folder.info(Path("oci-layout")).kind == FileKind::file) return layout.read_oci();
    if (has_docker_manifest(folder)) return layout.read_docker_save();
    return std::nullopt;
}

Fd open_in_layout(const FilesInRoot& folder, const std::string& name) {
    const Resolved found = look_up(folder, name);
    if (found.info.kind != FileKind::file || name.find('\0') != std::string::npos)
        fail("the image lacks its file '{}'; fetch it again", name);
    const Path path = folder.on_host(found.path);
    Fd file = open_without_symlinks(AT_FDCWD, path.str(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
    check(file.get(), "read", path.str());
    return file;
}

}  // namespace agentbox::image
