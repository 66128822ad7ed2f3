#include "gate/shared/upstream_proxy.hpp"

#include "core/base/error.hpp"
#include "host/host.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

std::optional<UpstreamProxy> read_proxy(const Host& host, std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const std::string value = host.variable(name);
        if (value.empty()) continue;
        const auto url = Url::parse(value.find("://") == std::string::npos ? "http://" + value : value);
        // The value is not repeated, because it may hold a password.
        if (!url) {
            return UpstreamProxy{
                .complaint = fmt::format(
                    "{} does not name an HTTP proxy; unset it, or set {} to http://[USER:PASSWORD@]HOST:PORT",
                    name, *names.begin())};
        }
        std::string login = url->authority.user_info.value_or("");
        if (!login.empty() && login.find(':') == std::string::npos) login += ':';
        return UpstreamProxy{.endpoint = url->endpoint(),
                             .uses_tls = url->scheme == Scheme::https,
                             .basic_token = to_base64(login),
                             .is_outer_gate = host.is_nested};
    }
    return std::nullopt;
}

}  // namespace

UpstreamProxies::UpstreamProxies(const Host& host) {
    std::string exempt = host.variable("no_proxy");
    if (exempt.empty()) exempt = host.variable("NO_PROXY");
    if (trim(exempt) == "*") return;
    http_ = read_proxy(host, {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
    https_ = read_proxy(host, {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"});
    const auto is_usable = [](const auto& proxy) { return proxy && proxy->complaint.empty(); };
    if ((http_ || https_) && !is_usable(http_) && !is_usable(https_))
        fail("{}", (https_ ? https_ : http_)->complaint);
    std::replace(exempt.begin(), exempt.end(), ' ', ',');
    for (std::string_view entry : split(exempt, ',')) {
        entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
        try {
            exempt_.push_back(NetworkRule::parse(entry));
        } catch (const Error&) {
            // no_proxy has no standard. As in other clients, an entry that means nothing exempts nothing.
        }
    }
}

const UpstreamProxy* UpstreamProxies::choose(const Endpoint& target, Scheme scheme) const {
    const auto exempts = [&](const NetworkRule& rule) {
        return (rule.hosts.matches(target.host) || target.host.is_below(rule.hosts.host)) &&
               rule.port.value_or(target.port) == target.port;
    };
    const std::optional<UpstreamProxy>& proxy = scheme == Scheme::http ? http_ : https_;
    return !proxy || target.host.is_loopback() || any_of(exempt_, exempts) ? nullptr : &*proxy;
}

}  // namespace agentbox::gate
