#include "image/meter.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"

namespace agentbox::image {

void Progress::show(std::string_view line) {
    notice(line);
    has_begun_ = true;
    next_ = Clock::now() + std::chrono::seconds(3);
}

void Meter::add_entry(uint64_t size) {
    if (limits_.size && size > limits_.size->count - bytes_) fail_as_too_large(*limits_.size);
    if (limits_.entries && entries_ == *limits_.entries)
        fail("the image has over {} entries; raise the limit with --max-entries", *limits_.entries);
    bytes_ += size;
    ++entries_;
    report();
}

void Meter::add_input(size_t size) {
    // Room for headers and padding, and for what the decompressor reads ahead.
    constexpr uint64_t overhead_per_entry = 4096;
    constexpr uint64_t slack = uint64_t{16} << 20;
    input_ += size;
    if (limits_.size && input_ > bytes_ + (entries_ * overhead_per_entry) + slack) {
        fail("the archive holds over {} that belongs to no file; make it again with tar, or lift --max-size",
             to_text(Bytes{slack}));
    }
    report();
}

void Meter::report() {
    if (progress_.is_due())
        progress_.show(fmt::format("{}: {} in {} entries so far", activity_, rounded_size(input_), entries_));
}

void fail_as_too_large(Bytes limit) {
    fail("the image is larger than {}; raise the limit with --max-size", to_text(limit));
}

std::string rounded_size(uint64_t bytes) {
    constexpr double step = 1024;
    constexpr std::string_view units = "KMGT";
    auto amount = static_cast<double>(bytes) / step;
    size_t unit = 0;
    for (; amount >= step && unit + 1 < units.size(); ++unit) amount /= step;
    return fmt::format("{:.1f}{}", amount, units[unit]);
}

}  // namespace agentbox::image
