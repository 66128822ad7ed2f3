#include "plan/stored_image.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "policy/image_name.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr int64_t format_version = 1;
constexpr size_t largest_record = size_t{512} << 10;

Path store_folder(const FileView& files, const OwnFolders& own) {
    return resolve(files, (own.data / image_store::folder).str()).path;
}

[[noreturn]] void fail_as_damaged(const std::string& name) {
    fail("the image '{}' is damaged; import it again, or remove it with 'agentbox image rm'", name);
}

ImageRecord parse_record(const std::string& text, const std::string& name) try {
    const json::value record = json::parse(text);
    if (const auto version = record.at("version").as_int64(); version != format_version) {
        fail("the image '{}' is stored in format {}, and this agentbox reads {}; upgrade, or import it again",
             name, version, format_version);
    }
    ImageRecord parsed{.source = std::string(record.at("source").as_string()),
                       .digest = std::string(record.at("digest").as_string()),
                       .imported = record.at("imported").as_int64(),
                       .bytes = record.at("bytes").to_number<uint64_t>(),
                       .entries = record.at("entries").to_number<uint64_t>()};
    for (const auto& variable : record.at("environment").as_object())
        parsed.environment.emplace(variable.key(), variable.value().as_string());
    return parsed;
} catch (const Error&) {
    throw;
} catch (const std::exception&) {
    fail_as_damaged(name);
}

}  // namespace

std::string image_store::link_name(std::string name) {
    std::replace(name.begin(), name.end(), '/', '+');
    return name;
}

std::string image_store::image_name(std::string link) {
    std::replace(link.begin(), link.end(), '+', '/');
    return link;
}

std::string to_json(const ImageRecord& record) {
    json::object environment;
    for (const auto& [name, value] : record.environment) environment[name] = value;
    const std::string text = json::serialize(json::object{{"version", format_version},
                                                          {"source", valid_utf8(record.source)},
                                                          {"digest", record.digest},
                                                          {"imported", record.imported},
                                                          {"bytes", record.bytes},
                                                          {"entries", record.entries},
                                                          {"environment", environment}});
    if (text.size() > largest_record) fail("the image's environment is over {}K", largest_record >> 10);
    return text + '\n';
}

std::vector<std::string> stored_image_names(const FileView& files, const OwnFolders& own) {
    std::vector<std::string> names;
    for (const DirEntry& entry : files.list(store_folder(files, own))) {
        std::string name = image_store::image_name(entry.name);
        if (entry.kind == FileKind::symlink && is_image_name(name)) names.push_back(std::move(name));
    }
    std::sort(names.begin(), names.end());
    return names;
}

StoredImage find_image(const FileView& files, const OwnFolders& own, const std::string& name) {
    const Path store = store_folder(files, own);
    const Resolved tree = resolve(files, image_store::link_name(name), store);
    if (tree.links.empty()) {
        const std::vector<std::string> names = stored_image_names(files, own);
        fail("no image is named '{}'; {}get one with 'agentbox image import' or 'agentbox image pull'", name,
             names.empty()
                 ? ""
                 : fmt::format("did you mean '{}'? Or ", nearest(name, {names.begin(), names.end()})));
    }
    const Path root = tree.path / image_store::root;
    const auto record = files.read(tree.path / image_store::record);
    if (tree.path.parent() != store / image_store::trees || !record) fail_as_damaged(name);
    StoredImage image{name, root, parse_record(*record, name)};
    if (files.info(root).kind != FileKind::directory) fail_as_damaged(name);
    return image;
}

}  // namespace agentbox
