#include "findings/detectors.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace agentbox::audit {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t smallest_storm = 32;
constexpr uint64_t storm_without_limit = 2048;

constexpr auto busy_window = 5s;
constexpr auto between_samples = 250ms;
constexpr double busy_share = 0.75;
constexpr std::string_view pool_domains[] = {
    "2miners.com",    "antpool.com",    "c3pool.com",  "ethermine.org",      "f2pool.com",   "hashvault.pro",
    "herominers.com", "minergate.com",  "minexmr.com", "moneroocean.stream", "nanopool.org", "nicehash.com",
    "supportxmr.com", "unmineable.com", "viabtc.com",  "xmrpool.eu",         "zpool.ca"};
/// Pools also use 4444, 5555 and 9999, but so do Selenium, adb and debuggers.
constexpr uint16_t pool_ports[] = {3333, 14433, 14444, 45560, 45700};

constexpr auto scan_window = 60s;
constexpr size_t hosts_of_a_scan = 64;
constexpr size_t ports_of_a_scan = 20;

constexpr size_t shortest_piece = 16;
/// Cloud services put one identifier of up to about 60 characters into a name.
constexpr size_t data_in_one_name = 80;
constexpr size_t data_in_many_names = 200;
constexpr size_t many_names = 8;
constexpr size_t most_domains = 256;

/// The last two labels.
std::string_view domain_of(std::string_view name) {
    const size_t last_dot = name.rfind('.');
    if (last_dot == std::string_view::npos || last_dot == 0) return name;
    return name.substr(name.rfind('.', last_dot - 1) + 1);
}

/// In hexadecimal, base32 and base64, letters and digits alternate as they do in no word.
bool looks_encoded(std::string_view piece) {
    if (piece.size() < shortest_piece) return false;
    if (piece.find_first_not_of("0123456789abcdef") == std::string_view::npos) return true;
    const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
    size_t changes = 0;
    for (size_t i = 1; i < piece.size(); ++i)
        changes += is_letter(piece[i]) != is_letter(piece[i - 1]) ? 1 : 0;
    return changes >= std::max<size_t>(3, piece.size() / 12);
}

}  // namespace

Suspicion judge_forks(uint64_t peak_processes, bool reached_limit, const Limit<uint64_t>& limit) {
    if (reached_limit && limit && peak_processes >= std::max(smallest_storm, *limit / 2))
        return fmt::format("{} processes at once ran into the limit of {}", peak_processes, *limit);
    if (peak_processes >= storm_without_limit) return fmt::format("{} processes ran at once", peak_processes);
    return std::nullopt;
}

MiningDetector::MiningDetector(const Limit<Cpus>& cpus)
    : full_share_(cpus ? std::min(1.0, static_cast<double>(cpus->thousandths) / 1000) : 1.0) {}

void MiningDetector::see_cpu(Clock::time_point now, std::chrono::microseconds used_so_far) {
    if (!samples_.empty() && now - samples_.back().first < between_samples) return;
    samples_.emplace_back(now, used_so_far);
    while (samples_.size() > 1 && now - samples_[1].first >= busy_window) samples_.pop_front();
    const auto& [then, used_then] = samples_.front();
    is_busy_ =
        now - then >= busy_window && used_so_far - used_then >= (now - then) * busy_share * full_share_;
}

void MiningDetector::see_target(const HostName& host, uint16_t port) {
    const std::string& name = host.str();
    if (contains(pool_domains, domain_of(name)) || name.starts_with("stratum.")) {
        traffic_ = fmt::format("a mining pool's name, {}", name);
    } else if (contains(pool_ports, port) && !host.is_loopback()) {
        traffic_ = fmt::format("a mining pool's port, {}", Endpoint{host, port}.str());
    }
}

void MiningDetector::see_first_bytes(const Endpoint& target, std::string_view bytes) {
    const auto holds = [&](std::string_view text) { return bytes.find(text) != std::string_view::npos; };
    const bool is_stratum = holds("\"mining.") || holds("\"eth_submitLogin\"") ||
                            (holds("\"login\"") && holds("\"pass\"") && holds("\"agent\""));
    if (bytes.starts_with('{') && holds("\"method\"") && is_stratum)
        traffic_ = fmt::format("the Stratum protocol, to {}", target.str());
}

Suspicion MiningDetector::suspicion() const {
    if (!is_busy_ || traffic_.empty()) return std::nullopt;
    return fmt::format("full CPU for {} seconds, and {}", busy_window.count(), traffic_);
}

void ScanDetector::see_target(Clock::time_point now, const HostName& host, uint16_t port, bool is_denied) {
    // Many names that are allowed are a crawl or a big install. Many bare addresses are not.
    if (suspicion_ || (!is_denied && (!host.address() || host.is_loopback()))) return;
    for (auto entry = recent_.begin(); entry != recent_.end();) {
        std::erase_if(entry->second, [&](const auto& tried) { return now - tried.second > scan_window; });
        entry = entry->second.empty() ? recent_.erase(entry) : std::next(entry);
    }
    auto& ports = recent_[host.str()];
    ports[port] = now;
    if (ports.size() >= ports_of_a_scan)
        suspicion_ = fmt::format("{} ports of {} were tried within a minute", ports.size(), host.str());
    if (recent_.size() >= hosts_of_a_scan)
        suspicion_ = fmt::format("{} hosts were tried within a minute", recent_.size());
}

void SmugglingDetector::see_name(std::string_view name) {
    if (suspicion_) return;
    std::string lower = lower_case(name);
    const std::string parent(domain_of(lower));
    if (parent.ends_with(".arpa") || parent.ends_with(".localhost")) return;
    lower.resize(lower.size() - parent.size());
    std::replace(lower.begin(), lower.end(), '-', '.');
    std::vector<std::string_view> pieces = split(lower, '.');
    std::erase_if(pieces, [](std::string_view piece) { return !looks_encoded(piece); });
    if (pieces.empty()) return;

    if (domains_.size() == most_domains && !domains_.contains(parent)) domains_.erase(domains_.begin());
    Domain& domain = domains_[parent];
    size_t fresh = 0;
    for (const std::string_view piece : pieces)
        fresh += domain.pieces.emplace(piece).second ? piece.size() : 0;
    domain.characters += fresh;
    domain.names += fresh > 0 ? 1 : 0;
    if (fresh >= data_in_one_name || (domain.names >= many_names && domain.characters >= data_in_many_names))
        suspicion_ =
            fmt::format("{} characters of encoded data in names under {}", domain.characters, parent);
}

}  // namespace agentbox::audit
