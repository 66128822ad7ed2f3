#include "gate/activity.hpp"

#include <utility>

namespace agentbox::gate {
namespace {

constexpr size_t most_targets = 1000;
constexpr size_t most_sightings = 8192;

}  // namespace

std::shared_ptr<Activity::Traffic> Activity::count_connection(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    if (traffic_.size() == most_targets && !traffic_.contains(target)) {
        ++totals_.omitted_connections;
        return nullptr;
    }
    std::shared_ptr<Traffic>& traffic = traffic_[target];
    if (!traffic) traffic = std::make_shared<Traffic>();
    ++traffic->connections;
    return traffic;
}

void Activity::count_credential(const std::string& name, const std::string& target) {
    const std::scoped_lock lock(mutex_);
    const bool fits =
        totals_.credentials.size() < most_targets || totals_.credentials.contains({name, target});
    ++(fits ? totals_.credentials[{name, target}] : totals_.omitted_credentials);
}

void Activity::see(Sighting sighting) {
    const std::scoped_lock lock(mutex_);
    if (news_.sightings.size() < most_sightings) news_.sightings.push_back(std::move(sighting));
}

void Activity::note_secret(const std::string& name, const std::string& value) {
    const std::scoped_lock lock(mutex_);
    news_.secrets.emplace_back(name, value);
    if (value.size() >= shortest_distinct_secret) secret_names_.emplace(value, name);
}

std::optional<std::string> Activity::find_secret_in(std::string_view text) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [value, name] : secret_names_) {
        if (text.find(value) != std::string_view::npos) return name;
    }
    return std::nullopt;
}

bool Activity::takes_petitions() const {
    const std::scoped_lock lock(mutex_);
    return petition_count_ < most_petitions;
}

void Activity::submit(Petition petition) {
    const std::scoped_lock lock(mutex_);
    ++petition_count_;
    news_.petitions.push_back(std::move(petition));
}

Activity::News Activity::take_news() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(news_, {});
}

Activity::Totals Activity::take_totals() {
    const std::scoped_lock lock(mutex_);
    for (auto entry = traffic_.begin(); entry != traffic_.end();) {
        const bool is_in_use = entry->second.use_count() > 1;
        Traffic& traffic = *entry->second;
        Totals::Connections seen{entry->first, traffic.connections.exchange(0), traffic.sent.exchange(0),
                                 traffic.received.exchange(0)};
        if (seen.count + seen.sent + seen.received > 0) totals_.connections.push_back(std::move(seen));
        entry = is_in_use ? std::next(entry) : traffic_.erase(entry);
    }
    petition_count_ = 0;
    return std::exchange(totals_, {});
}

}  // namespace agentbox::gate
