#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "explain/why.hpp"
#include "gate/shared/socket_address.hpp"
#include "policy/flag_text.hpp"
#include "policy/net_decision.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// The gate's questions in the gate's order, as far as they can be asked without a look-up.
Objection judge(const NetworkPolicy& policy, const WebRequest& request) {
    const NetworkJudge judge(policy);
    const Endpoint& target = request.target;
    if (auto refusal = judge.judge_connection(target)) return refusal;
    const Handling handling = judge.handling_of(target);
    const bool is_seen = !handling.forward_only && (request.scheme == Scheme::http || handling.open_tls);
    if (auto refusal = is_seen ? judge.judge_request(request) : std::nullopt) return refusal;
    const auto pinned = judge.pinned_address(target.host);
    const auto address = pinned ? pinned : target.host.fixed_address();
    return address ? judge.judge_address(target, *address, gate::own_addresses()) : std::nullopt;
}

NetworkPolicy without_grants(NetworkPolicy network) {
    network.mode = NetworkMode::allowlist;
    network.allow.clear();
    network.credentials.clear();
    network.host_ports.clear();
    return network;
}

/// Finds the rule by trying each alone.
void cite_grant(const Policy& policy, const WebRequest& request, Explanation& answer) {
    const NetworkPolicy bare = without_grants(policy.network);
    const auto cite_if_enough = [&](const NetworkRule& rule, std::string text, std::string layer) {
        NetworkPolicy alone = bare;
        alone.allow = {rule};
        if (!answer.rule.empty() || NetworkJudge(alone).judge_request(request)) return;
        answer.rule = std::move(text);
        answer.layer = std::move(layer);
    };
    for (const NetworkRule& rule : policy.network.allow)
        cite_if_enough(rule, fmt::format("network.allow = {}", rule.text), rule.origin);
    for (const Credential& credential : policy.network.credentials) {
        if (!credential.allows_host) continue;
        cite_if_enough(credential.scope,
                       fmt::format("credentials = {}@{}", credential.name, credential.scope.text),
                       credential.scope.origin);
    }
    for (const uint16_t port : policy.network.host_ports) {
        cite_if_enough(NetworkRule::parse(fmt::format("localhost:{}", port)),
                       fmt::format("network.host_ports = {}", port),
                       origin_of(policy, "network.host_ports", std::to_string(port)));
    }
    if (!answer.rule.empty()) return;
    answer.rule = policy.network.mode == NetworkMode::any_public ? "network.mode = public" : "network.allow";
    answer.layer = origin_of(policy, answer.rule.substr(0, answer.rule.find(' ')));
}

void cite_refusal(const Policy& policy, const WebRequest& request, const Refusal& refusal,
                  Explanation& answer) {
    NetworkPolicy trial = policy.network;
    trial.deny.clear();
    const Objection without_denials = judge(trial, request);
    for (const NetworkRule& rule : policy.network.deny) {
        trial.deny = {rule};
        const Objection alone = judge(trial, request);
        if (!alone || alone->reason != refusal.reason ||
            (without_denials && without_denials->reason == refusal.reason))
            continue;
        answer.rule = fmt::format("network.deny = {}", rule.text);
        answer.layer = rule.origin;
        return;
    }
    if (!NetworkJudge(policy.network).judge_request(request)) {
        answer.rule = "addresses that are not public need a grant of their own";
        answer.layer = built_in_origin;
        return;
    }
    answer.rule =
        policy.network.mode == NetworkMode::any_public ? "network.mode = public" : "network.mode = allowlist";
    answer.layer = origin_of(policy, "network.mode");
}

void explain_no_network(const Policy& policy, const WebRequest& request, Explanation& answer) {
    const bool has_no_gate = !backend_for(policy).abilities().has_namespaces;
    answer.reason = has_no_gate ? "process isolation has no network" : "the sandbox has no network";
    answer.rule = has_no_gate ? "isolation = process" : "network.mode = none";
    answer.layer = origin_of(policy, has_no_gate ? "isolation" : "network.mode");
    NetworkPolicy opened = policy.network;
    opened.mode = NetworkMode::allowlist;
    answer.hint = has_no_gate ? "--isolation namespace --net allowlist" : "--net allowlist";
    if (const Objection next = judge(opened, request))
        answer.hint += fmt::format("{} {}", next->hint.starts_with("--") ? "" : ", and", next->hint);
}

}  // namespace

Explanation why_url(const Policy& policy, const std::string& method, const std::string& written) {
    // No client sends the fragment.
    const auto url = Url::parse(std::string_view(written).substr(0, written.find('#')));
    if (!url) fail("'{}' is not an http or https URL; write it as https://HOST[:PORT]/PATH", written);
    if (method.empty() || any_of(method, [](char c) { return c < 'A' || c > 'Z'; }))
        fail("'{}' is not a method; write it in capitals, as GET or POST", method);
    const WebRequest request{url->endpoint(), url->scheme, method, url->resource};
    const Endpoint& target = request.target;

    Explanation answer{
        .target = fmt::format("{} {}://{}{}", method, name_of(url->scheme), target.str(), url->resource)};
    if (!backend_for(policy).abilities().has_namespaces || policy.network.mode == NetworkMode::none) {
        explain_no_network(policy, request, answer);
    } else if (const Objection refusal = judge(policy.network, request)) {
        answer.reason = refusal->reason;
        answer.hint = refusal->hint;
        cite_refusal(policy, request, *refusal, answer);
    } else {
        answer.is_allowed = true;
        const bool is_known =
            target.host.fixed_address() || NetworkJudge(policy.network).pinned_address(target.host);
        answer.reason =
            is_known ? "a rule allows it" : "a rule allows it, if the name leads to a public address";
        cite_grant(policy, request, answer);
    }
    return answer;
}

}  // namespace agentbox
