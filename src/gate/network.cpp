
#include "gate/network.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr auto between_looks = std::chrono::milliseconds(50);

/// `finish` comes after the last `report`, with the same result.
template <typename Entry, typename IsSame>
Entry* find_earlier(CappedList<Entry>& list, size_t earlier, IsSame is_same) {
    const auto end = list.entries.begin() + static_cast<ptrdiff_t>(earlier);
    const auto found = std::find_if(list.entries.begin(), end, is_same);
    return found == end ? nullptr : &*found;
}

/// The flag of some setting that needs the gate; empty if there is none.
std::string_view first_grant(const NetworkPolicy& network) {
    if (network.mode == NetworkMode::any_public) return "--net public";
    if (!network.allow.empty()) return "--allow-net";
    if (!network.credentials.empty()) return "--secret";
    if (!network.host_ports.empty()) return "--host-port";
    if (!network.published.empty()) return "--publish";
    if (!network.sockets.empty()) return "--socket";
    if (!network.pins.empty()) return "--resolve";
    if (!network.ca_files.empty()) return "--ca-file";
    return {};
}

}  // namespace

Network::Network(const Policy& policy, const Host& host, GateListeners listeners, int late_notices)
    : policy_(policy),
      host_(host),
      listeners_(std::move(listeners)),
      late_notices_(late_notices),
      gate_(policy, host, asks(policy.approval)) {}

void Network::add_to(PlanAdditions& additions) {
    first_listener_ = additions.listeners.size();
    gate_.provide(additions);
    listener_count_ = additions.listeners.size() - first_listener_;
}

void Network::prepare(const Plan& plan) {
    if (asks(policy_.approval)) questions_.emplace(gate_, approver_for(policy_, host_, plan.id));
    try {
        gate_.prepare(plan);
    } catch (...) {
        catch_up();  // the record of the refusal must not hold the secrets either
        throw;
    }
    catch_up();
    const auto is_revoked = [](const Credential& each) { return !each.source.revoke.empty(); };
    if (revoker_.watchdog || !any_of(policy_.network.credentials, is_revoked)) return;
    // Only the gate could use a secret, and that ends with us, so there is no init to wait for.
    revoker_.watchdog.emplace(Watchdog::Context{.notices = late_notices_},
                              [this](const std::vector<Fd>&) { gate_.finish(); });
}

void Network::attach(Handles& handles, Controls& controls) {
    controls_ = &controls;
    gate_.attach(std::span(handles.listeners).subspan(first_listener_, listener_count_),
                 handles.socket_requests ? std::make_shared<SocketSource>(std::move(handles.socket_requests))
                                         : nullptr);
}

void Network::catch_up() {
    gate::Activity::News news = gate_.activity().take_news();
    for (const auto& [name, value] : news.secrets) listeners_.on_secret(name, value);
    for (const gate::Sighting& sighting : news.sightings) listeners_.on_sighting(sighting);
    if (!questions_) return;
    for (gate::Petition& petition : news.petitions) questions_->add(std::move(petition));
}

void Network::watch(Poller& poller) {
    gate_.watch(poller);
    if (!gate_.is_serving()) return;
    catch_up();
    poller.at(Clock::now() + between_looks, [] {});
    if (questions_) questions_->watch(poller, *controls_);
}

void Network::report(Result& result) {
    catch_up();
    if (questions_) questions_->report(result);
    report_denials(result);
    report_totals(result);
}

void Network::finish(Result& result) {
    if (questions_) questions_->withdraw();
    gate_.finish();
    revoker_.dismiss();
    report(result);
}

void Network::report_denials(Result& result) {
    const gate::Denials::Taken denials = gate_.denials().take();
    const size_t earlier = result.denials.entries.size();
    for (const auto& entry : denials.entries) {
        Denial* same = find_earlier(result.denials, earlier, [&](const Denial& each) {
            return each.target == entry.target && each.hint == entry.hint;
        });
        if (same != nullptr) same->count += entry.count;
        if (same == nullptr) result.denials.add({"network", entry.target, entry.count, entry.hint});
    }
    result.denials.omitted += denials.omitted;
    for (const std::string& failure : denials.failures) {
        if (!contains(result.gate_failures.entries, failure)) result.gate_failures.add(failure);
    }
    result.gate_failures.omitted += denials.omitted_failures;
}

void Network::report_totals(Result& result) {
    const gate::Activity::Totals totals = gate_.activity().take_totals();
    const size_t earlier = result.connections.entries.size();
    for (const auto& entry : totals.connections) {
        Connection* same = find_earlier(result.connections, earlier,
                                        [&](const Connection& each) { return each.target == entry.target; });
        if (same == nullptr) {
            result.connections.add({entry.target, entry.count, entry.sent, entry.received});
            continue;
        }
        same->count += entry.count;
        same->bytes_sent += entry.sent;
        same->bytes_received += entry.received;
    }
    result.connections.omitted += totals.omitted_connections;
    for (const auto& use : totals.credentials) {
        CredentialUse* same = find_earlier(
            result.credentials, result.credentials.entries.size(),
            [&](const CredentialUse& each) { return std::pair(each.name, each.target) == use.first; });
        if (same != nullptr) same->count += use.second;
        if (same == nullptr) result.credentials.add({use.first.first, use.first.second, use.second});
    }
    result.credentials.omitted += totals.omitted_credentials;
}

bool needs_gate(const Policy& policy, const Abilities& abilities) {
    const bool has_namespace = abilities.has_namespaces;
    if (has_namespace && policy.network.mode != NetworkMode::none) return true;
    // Deny rules and limits are met by having no network. A grant is not.
    const std::string_view grant = first_grant(policy.network);
    if (grant.empty()) return false;
    if (has_namespace) fail("{} has no effect with --net none; remove it, or use --net allowlist", grant);
    fail("process isolation has no network, so {} cannot work; use --isolation namespace --net allowlist",
         grant);
}

}  // namespace agentbox
