#include "image/listing.hpp"

#include <fmt/chrono.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/base/error.hpp"
#include "image/meter.hpp"
#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

namespace json = boost::json;

constexpr int schema = 1;

std::string in_utc(time_t seconds) {
    tm parts{};
    gmtime_r(&seconds, &parts);
    return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", parts);
}

json::object object_of(const StoredImage& image) {
    const ImageRecord& record = image.record;
    json::object environment;
    for (const auto& [name, value] : record.environment) environment[name] = value;
    return {{"name", image.name},
            {"source", valid_utf8(record.source)},
            {"digest", record.digest.empty() ? json::value() : json::value(record.digest)},
            {"imported", in_utc(record.imported)},
            {"bytes", record.bytes},
            {"entries", record.entries},
            {"environment", environment}};
}

}  // namespace

Listing list_images(const Host& host) {
    Listing listing;
    for (const std::string& name : stored_image_names(*host.files, host.own)) {
        try {
            listing.images.push_back(find_image(*host.files, host.own, name));
        } catch (const Error& error) {
            listing.unreadable[name] = error.what();
        }
    }
    return listing;
}

std::string as_text(const Listing& listing) {
    if (listing.images.empty()) return {};
    size_t width = std::string_view("NAME").size();
    for (const StoredImage& image : listing.images) width = std::max(width, image.name.size());
    const auto row = [&](std::string_view name, std::string_view size, std::string_view imported,
                         std::string_view source) {
        return fmt::format("{:<{}}  {:>7}  {:<20}  {}\n", name, width, size, imported, source);
    };
    std::string text = row("NAME", "SIZE", "IMPORTED", "SOURCE");
    for (const auto& [name, root, record] : listing.images)
        text += row(name, rounded_size(record.bytes), in_utc(record.imported), printable(record.source));
    return text;
}

std::string as_json(const Listing& listing) {
    json::array images;
    for (const StoredImage& image : listing.images) images.push_back(object_of(image));
    json::array unreadable;
    for (const auto& [name, reason] : listing.unreadable)
        unreadable.push_back(json::object{{"name", name}, {"error", valid_utf8(reason)}});
    return json_text(json::object{{"schema", schema}, {"images", images}, {"unreadable", unreadable}}) + '\n';
}

std::string as_json(const StoredImage& image) {
    return json_text(json::object{{"schema", schema}, {"image", object_of(image)}}) + '\n';
}

}  // namespace agentbox::image
