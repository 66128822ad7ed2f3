// Ties the gate to a sandbox's life.

#include "supervisor/network_feature.hpp"

#include "supervisor/host_questions.hpp"
#include "sys/error.hpp"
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

class GateFeature final : public NetworkFeature {
public:
    GateFeature(const Policy& policy, const Host& host, GateListeners listeners)
        : policy_(policy),
          host_(host),
          listeners_(std::move(listeners)),
          gate_(policy, host, asks(policy.approval)) {}

    void provide(Provisions& provisions) override {
        first_listener_ = provisions.listeners.size();
        gate_.provide(provisions);
        listener_count_ = provisions.listeners.size() - first_listener_;
    }

    void prepare(const Plan& plan) override {
        if (asks(policy_.approval)) questions_.emplace(gate_, approver_for(policy_, host_, plan.id));
        try {
            gate_.prepare(plan);
        } catch (...) {
            catch_up();  // the record of the refusal must not hold the secrets either
            throw;
        }
        catch_up();
    }

    void attach(Handles& handles, Controls& controls) override {
        controls_ = &controls;
        gate_.attach(std::span(handles.listeners).subspan(first_listener_, listener_count_),
                     handles.socket_source);
    }

    void begin(const std::vector<std::string>& command, const std::vector<std::string>& environment,
               const std::string& /*folder*/) override {
        gate_.begin(command, environment);
    }

    void catch_up() override {
        gate::Activity::News news = gate_.activity().take_news();
        for (const auto& [name, value] : news.secrets) listeners_.on_secret(name, value);
        for (const gate::Sighting& sighting : news.sightings) listeners_.on_sighting(sighting);
        if (!questions_) return;
        for (gate::Petition& petition : news.petitions) questions_->add(std::move(petition));
    }

    void watch(Wakeups& wakeups) override {
        gate_.watch(wakeups);
        if (!gate_.is_serving()) return;
        catch_up();
        wakeups.at(Clock::now() + between_looks, [] {});
        if (questions_) questions_->watch(wakeups, *controls_);
    }

    void report(Result& result) override {
        catch_up();
        if (questions_) questions_->report(result);
        report_denials(result);
        report_totals(result);
    }

    void finish(Result& result) override {
        if (questions_) questions_->withdraw();
        gate_.finish();
        report(result);
    }

private:
    void report_denials(Result& result) {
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

    void report_totals(Result& result) {
        const gate::Activity::Totals totals = gate_.activity().take_totals();
        const size_t earlier = result.connections.entries.size();
        for (const auto& entry : totals.connections) {
            Connection* same = find_earlier(result.connections, earlier, [&](const Connection& each) {
                return each.target == entry.target;
            });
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

    const Policy& policy_;
    const Host& host_;
    GateListeners listeners_;
    gate::Gate gate_;
    std::optional<HostQuestions> questions_;
    Controls* controls_ = nullptr;
    size_t first_listener_ = 0;
    size_t listener_count_ = 0;
};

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

std::unique_ptr<NetworkFeature> make_network_feature(const Policy& policy, const Host& host,
                                                     GateListeners listeners) {
    const bool has_namespace = policy.isolation != Isolation::process;
    if (has_namespace && policy.network.mode != NetworkMode::none)
        return std::make_unique<GateFeature>(policy, host, std::move(listeners));
    // Deny rules and limits are met by having no network. A grant is not.
    const std::string_view grant = first_grant(policy.network);
    if (grant.empty()) return nullptr;
    if (has_namespace) fail("{} has no effect with --net none; remove it, or use --net allowlist", grant);
    fail("process isolation has no network, so {} cannot work; use --isolation namespace --net allowlist",
         grant);
}

std::unique_ptr<Feature> make_network_feature(const Policy& policy, const Host& host) {
    return make_network_feature(policy, host, {[](const auto&) {}, [](const auto&, const auto&) {}});
}

}  // namespace agentbox
