#pragma once

#include <chrono>
#include <string>

#include "policy/units.hpp"

namespace agentbox::image {

struct SizeLimits {
    Limit<Bytes> size = Bytes{uint64_t{16} << 30};  ///< of all files in all layers; holes count
    Limit<uint64_t> entries = 1'000'000;
};

/// Says on stderr how far long work has come, and nothing about short work.
class Progress {
public:
    bool is_due() const { return Clock::now() >= next_; }
    bool has_begun() const { return has_begun_; }
    void show(std::string_view line);

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point next_ = Clock::now() + std::chrono::seconds(1);
    bool has_begun_ = false;
};

/// Counts what is unpacked, and throws as soon as that is past a limit.
class Meter {
public:
    Meter(const SizeLimits& limits, Progress& progress) : limits_(limits), progress_(progress) {}

    /// What progress lines start with.
    void begin(std::string activity) { activity_ = std::move(activity); }
    /// Before any of its bytes are read.
    void add_entry(uint64_t size = 0);
    /// Bytes as they are read or decompressed. An archive can hold any amount that is no file's content.
    void add_input(size_t size);

    uint64_t bytes() const { return bytes_; }
    uint64_t entries() const { return entries_; }

private:
    void report();

    SizeLimits limits_;
    Progress& progress_;
    std::string activity_;
    uint64_t bytes_ = 0;
    uint64_t entries_ = 0;
    uint64_t input_ = 0;
};

[[noreturn]] void fail_as_too_large(Bytes limit);
/// Such as "1.4G", for people.
std::string rounded_size(uint64_t bytes);

}  // namespace agentbox::image
