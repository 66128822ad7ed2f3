#include "image/logins.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "core/base/error.hpp"
#include "image/child.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

namespace json = boost::json;

json::object object_in(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    json::error_code error;
    json::value value = json::parse(text, error);
    return value.is_object() ? std::move(value.get_object()) : json::object();
}

json::object table_at(json::object& object, std::string_view key) {
    return object[key].is_object() ? object[key].get_object() : json::object();
}

std::string text_at(json::object& object, std::string_view key) {
    return object[key].is_string() ? std::string(object[key].get_string()) : std::string();
}

/// A key may be a URL, or name a part of a registry.
std::string_view registry_in(std::string_view key) {
    if (const size_t scheme = key.find("://"); scheme != std::string_view::npos)
        key.remove_prefix(scheme + 3);
    key = key.substr(0, key.find('/'));
    return key == "index.docker.io" || key == "registry-1.docker.io" ? "docker.io" : key;
}

/// In skopeo's order.
std::vector<Path> auth_files(const Host& host) {
    const auto place = [&](const char* variable, std::string_view below, const Path& otherwise) {
        const std::string value = host.variable(variable);
        return value.empty() ? otherwise : host.expand(value, host.current_folder.value_or(Path())) / below;
    };
    const Path by_id(fmt::format("/run/containers/{}/auth.json", host.caller.uid));
    return {place("REGISTRY_AUTH_FILE", "", place("XDG_RUNTIME_DIR", "containers/auth.json", by_id)),
            place("XDG_CONFIG_HOME", "", host.home / ".config") / "containers/auth.json",
            place("DOCKER_CONFIG", "", host.home / ".docker") / "config.json", host.home / ".dockercfg"};
}

/// Empty if the helper has no login.
json::object ask_helper(const Host& host, const std::string& helper, const std::string& registry) {
    const std::string name = "docker-credential-" + helper;
    const auto program = contains(helper, '/') ? std::nullopt : find_on_path(host, name);
    if (!program) fail("the login for {} is kept by {}, which is not on PATH; install it", registry, name);
    const Child::Launch launch{{program->str(), "get"}, host.environment, Path(), {-1, -1, STDERR_FILENO}};
    json::object answer = object_in(output_of(launch, registry).value_or(""));
    const std::string user = text_at(answer, "Username");
    const std::string secret = text_at(answer, "Secret");
    if (secret.empty()) return {};
    json::object login{{"auth", to_base64(user + ':' + (user == "<token>" ? "" : secret))}};
    if (user == "<token>") login["identitytoken"] = secret;
    return {{registry, std::move(login)}};
}

json::object read_auth_files(const Host& host, const std::string& registry) {
    json::object logins;
    for (const Path& path : auth_files(host)) {
        json::object file = object_in(read_file(AT_FDCWD, path.str()).value_or(""));
        json::object helpers = table_at(file, "credHelpers");
        const std::string helper = text_at(helpers, registry);
        const json::object entries = !helper.empty()               ? ask_helper(host, helper, registry)
                                     : path.name() == ".dockercfg" ? file
                                                                   : table_at(file, "auths");
        bool covers_registry = false;
        for (const auto& [key, login] : entries) {
            if (registry_in(key) != registry || !login.is_object() || login.get_object().empty()) continue;
            logins.emplace(key, login);
            covers_registry |= !key.starts_with(registry + '/');
        }
        if (covers_registry) break;
    }
    return logins;
}

}  // namespace

std::string logins_for(const Host& host, const RegistrySettings& settings) {
    json::object all;
    for (const std::string& registry : settings.hosts) {
        for (const std::string& helper : settings.helpers) {
            const json::object logins = helper == auth_files_helper ? read_auth_files(host, registry)
                                                                    : ask_helper(host, helper, registry);
            all.insert(logins.begin(), logins.end());
            if (!logins.empty()) break;
        }
    }
    return json::serialize(json::object{{"auths", std::move(all)}});
}

}  // namespace agentbox::image
