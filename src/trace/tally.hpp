#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

namespace agentbox {

/// Counts how often each thing was seen, within a budget of memory that the sandbox cannot raise.
template <typename Key>
class Tally {
public:
    struct Entry {
        Key key;
        uint64_t count;
    };

    /// `bytes` is the length of the key's text.
    void add(const Key& key, size_t bytes) {
        constexpr size_t overhead = 256;
        auto known = counts_.find(key);
        if (known == counts_.end()) {
            if (bytes + overhead > room_) {
                ++omitted_;
                return;
            }
            room_ -= bytes + overhead;
            known = counts_.emplace(key, Count{counts_.size()}).first;
        }
        ++known->second.times;
    }

    void take_back(const Key& key, uint64_t times = 1) {
        if (const auto known = counts_.find(key); known != counts_.end())
            known->second.times -= std::min(times, known->second.times);
    }

    /// In the order in which they first came.
    std::vector<Entry> entries() const {
        std::vector<Entry> ordered(counts_.size());
        for (const auto& [key, count] : counts_) ordered[count.position] = {key, count.times};
        std::erase_if(ordered, [](const Entry& entry) { return entry.count == 0; });
        return ordered;
    }
    uint64_t omitted() const { return omitted_; }

private:
    struct Count {
        size_t position;
        uint64_t times = 0;
    };

    std::map<Key, Count> counts_;
    size_t room_ = size_t{4} << 20;
    uint64_t omitted_ = 0;
};

}  // namespace agentbox
