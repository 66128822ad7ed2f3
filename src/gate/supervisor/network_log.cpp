#include "gate/supervisor/network_log.hpp"

#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_lines = 20;
constexpr size_t longest_line = 1000;  // a pipe that has room takes this much, even with every byte escaped

// Each adds `more` to `entry`, if they are about the same thing.

bool absorb(Denial& entry, const Denial& more) {
    if (entry.target != more.target || entry.hint != more.hint) return false;
    entry.count += more.count;
    return true;
}

bool absorb(Connection& entry, const Connection& more) {
    if (entry.target != more.target) return false;
    entry.count += more.count;
    entry.bytes_sent += more.bytes_sent;
    entry.bytes_received += more.bytes_received;
    return true;
}

bool absorb(CredentialUse& entry, const CredentialUse& more) {
    if (entry.name != more.name || entry.target != more.target) return false;
    entry.count += more.count;
    return true;
}

bool absorb(const std::string& entry, const std::string& more) {
    return entry == more;
}

/// `weight` is what it counts for if the list is full.
template <typename Entry>
void merge(CappedList<Entry>& list, const Entry& more, uint64_t weight = 1) {
    for (Entry& entry : list.entries) {
        if (absorb(entry, more)) return;
    }
    if (list.entries.size() < list.capacity) return list.add(more);
    list.omitted += weight;
}

template <typename Entry>
void hand_over(CappedList<Entry>& from, CappedList<Entry>& to) {
    for (const Entry& entry : from.entries) merge(to, entry);
    to.omitted += std::exchange(from, {}).omitted;
}

}  // namespace

void NetworkLog::add(const Refusal& refusal) {
    const size_t known = denials_.entries.size();
    merge(denials_, Denial{"network", refusal.target, 1, refusal.hint});
    // Whoever wrote a deny rule expects the denials.
    if (denials_.entries.size() > known && !refusal.is_by_deny_rule) print_later(describe(refusal));
}

void NetworkLog::add(const Traffic& traffic) {
    merge(connections_, Connection{traffic.target, traffic.connections, traffic.sent, traffic.received},
          traffic.connections);
}

void NetworkLog::add(const SecretUse& use) {
    merge(credentials_, CredentialUse{use.name, use.target, 1});
}

void NetworkLog::warn(const std::string& message) {
    merge(failures_, message);
    print_later(message);
}

void NetworkLog::print_later(const std::string& line) {
    if (lines_.size() > most_lines || !lines_.insert(line).second) return;
    unprinted_.push_back(lines_.size() > most_lines
                             ? "further network denials are listed only in the result; see --result"
                             : line.substr(0, longest_line));
}

void NetworkLog::watch(Poller& poller) {
    poller.on_writable(unprinted_.empty() ? -1 : STDERR_FILENO, [this] {
        pollfd room{STDERR_FILENO, POLLOUT, 0};  // an earlier handler may have used it up
        for (; !unprinted_.empty() && poll(&room, 1, 0) > 0; unprinted_.pop_front())
            notice(unprinted_.front());
    });
}

void NetworkLog::report(Result& result, bool may_print) {
    for (; may_print && !unprinted_.empty(); unprinted_.pop_front()) notice(unprinted_.front());
    lines_.clear();
    hand_over(denials_, result.denials);
    hand_over(connections_, result.connections);
    hand_over(credentials_, result.credentials);
    hand_over(failures_, result.gate_failures);
}

}  // namespace agentbox::gate
