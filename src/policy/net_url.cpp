// The only file that includes Boost.URL. Debian ships no library for it, so its body is compiled here.

#include "policy/net_url.hpp"

#include <boost/url.hpp>
#include <boost/url/src.hpp>

#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace urls = boost::urls;

/// A stray '%' stays as it is, as it does in lenient servers.
std::string decoded_leniently(std::string_view text) {
    std::string decoded;
    while (!text.empty()) {
        const bool may_be_escape = text.size() >= 3 && text[0] == '%';
        const auto byte = may_be_escape ? parse_unsigned(text.substr(1, 2), 16) : std::nullopt;
        decoded += byte ? static_cast<char>(*byte) : text[0];
        text.remove_prefix(byte ? 3 : 1);
    }
    return decoded;
}

std::optional<std::vector<std::string>> read_loosely(std::string_view path) {
    constexpr int most_decodings = 3;
    std::string text(path);
    for (int round = 0; round < most_decodings; ++round) text = decoded_leniently(text);
    if (decoded_leniently(text) != text) return std::nullopt;
    if (any_of(text, [](unsigned char byte) { return byte < ' '; })) return std::nullopt;
    // Some servers decode overlong UTF-8, or %uXXXX, to a dot or a slash.
    if (valid_utf8(text) != text || lower_case(text).find("%u00") != std::string::npos) return std::nullopt;
    std::replace(text.begin(), text.end(), '\\', '/');

    std::vector<std::string> segments;
    for (std::string_view segment : split(text, '/')) {
        segment = segment.substr(0, segment.find_first_of(";?#"));
        if (segment.empty()) continue;
        const size_t last = segment.find_last_not_of(". ");
        if (last == std::string_view::npos) return std::nullopt;
        segments.push_back(lower_case(segment.substr(0, last + 1)));
    }
    return segments;
}

}  // namespace

std::optional<Authority> Authority::parse(std::string_view text) {
    // As part of a URL, because Boost 1.81's parse_authority misplaces the parts after a user name.
    const std::string as_url = "http://" + std::string(text);
    const auto url = urls::parse_uri(as_url);
    if (!url || url->encoded_authority().size() != text.size()) return std::nullopt;
    const auto host = HostName::parse(std::string(url->encoded_host()));
    if (!host) return std::nullopt;
    Authority authority{*host};
    if (url->has_userinfo()) authority.user_info = url->userinfo();
    if (url->has_port()) {
        authority.port = parse_port(std::string(url->port()));
        if (!authority.port) return std::nullopt;
    }
    return authority;
}

std::optional<Url> Url::parse(std::string_view text) {
    for (const Scheme scheme : {Scheme::http, Scheme::https}) {
        const std::string start = std::string(name_of(scheme)) + "://";
        if (lower_case(text.substr(0, start.size())) != start) continue;
        // The rest is left alone, because real clients put characters in it that RFC 3986 forbids.
        const size_t end = std::min(text.find_first_of("/?", start.size()), text.size());
        const auto authority = Authority::parse(text.substr(start.size(), end - start.size()));
        if (!authority) return std::nullopt;
        const std::string resource(text.substr(end));
        return Url{scheme, *authority, resource.starts_with('/') ? resource : '/' + resource};
    }
    return std::nullopt;
}

std::optional<UrlPath> UrlPath::parse(std::string_view resource) {
    // apt sends "/./" for a flat repository. It leads nowhere else, whether or not a server drops it.
    const std::string written = replaced(resource.substr(0, resource.find('?')), "/./", "/");
    const auto parsed = urls::parse_path(written);
    auto loose = read_loosely(written);
    if (!written.starts_with('/') || !parsed || !loose) return std::nullopt;
    UrlPath path{{}, std::move(*loose)};
    for (const auto segment : *parsed) path.strict.push_back(segment.decode());
    if (!path.strict.empty() && path.strict.back().empty()) path.strict.pop_back();
    return path;
}

std::string percent_encoded(std::string_view text) {
    return urls::encode(text, urls::unreserved_chars);
}

}  // namespace agentbox
