#include "policy/units.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// Far above any real limit, and far enough below 2^63 for clock and page arithmetic.
constexpr double largest_size = 0x1p60;
constexpr double longest_duration_ms = 100.0 * 365 * 24 * 3600 * 1000;
constexpr uint64_t largest_count = 1'000'000'000;
constexpr double most_cpus = 100'000;

constexpr std::string_view size_letters = "KMGT";

struct TimeUnit {
    std::string_view name;
    int64_t milliseconds;
};
constexpr std::array<TimeUnit, 5> time_units{
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};

struct Quantity {
    double number;
    std::string unit;  ///< lower case
};

/// Takes one number and the letters after it off the front of `text`.
std::optional<Quantity> take_quantity(std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
    Quantity quantity{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), quantity.number);
    if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
    text = trim(text.substr(digits.size()));
    for (; !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0; text.remove_prefix(1)) {
        quantity.unit += static_cast<char>(std::tolower(text[0]));
    }
    text = trim(text);
    return quantity;
}

std::optional<double> size_factor(std::string_view unit) {
    if (unit.empty() || unit == "b") return 1;
    const size_t power = size_letters.find(static_cast<char>(std::toupper(unit[0])));
    unit.remove_prefix(1);
    if (power == std::string_view::npos || !(unit.empty() || unit == "b" || unit == "ib"))
        return std::nullopt;
    return std::pow(1024.0, power + 1);
}

uint64_t in_range(double amount, double largest, std::string_view text) {
    if (amount < 1) fail("'{}' is too small: a limit must be above zero, and 'none' lifts it", text);
    if (amount > largest) fail("'{}' is too large; 'none' lifts a limit", text);
    return static_cast<uint64_t>(std::llround(amount));
}

}  // namespace

Bytes parse_size(std::string_view text) {
    std::string_view rest = trim(text);
    const auto quantity = take_quantity(rest);
    const auto factor = quantity ? size_factor(quantity->unit) : std::nullopt;
    if (!factor || !rest.empty()) fail("'{}' is not a size; write it like 512M, 1.5G, 4096 or none", text);
    return {in_range(quantity->number * *factor, largest_size, text)};
}

Duration parse_duration(std::string_view text) {
    std::string_view rest = trim(text);
    double total = 0;
    const auto* unit = time_units.begin();
    do {
        auto quantity = take_quantity(rest);
        const bool bare_number =
            quantity && quantity->unit.empty() && unit == time_units.begin() && rest.empty();
        if (bare_number) quantity->unit += 's';
        // Units must fall from left to right, as in 1h30m.
        while (quantity && unit != time_units.end() && unit->name != quantity->unit) ++unit;
        if (!quantity || unit == time_units.end()) {
            fail("'{}' is not a duration; write it like 30, 500ms, 90s, 10m, 1h30m or none", text);
        }
        total += quantity->number * static_cast<double>((unit++)->milliseconds);
    } while (!rest.empty());
    return Duration(in_range(total, longest_duration_ms, text));
}

uint64_t parse_count(std::string_view text) {
    const auto count = parse_unsigned(trim(text));
    if (!count) fail("'{}' is not a whole number; write it like 128 or none", text);
    return in_range(static_cast<double>(*count), largest_count, text);
}

Cpus parse_cpus(std::string_view text) {
    std::string_view rest = trim(text);
    const auto quantity = take_quantity(rest);
    if (!quantity || !quantity->unit.empty() || !rest.empty()) {
        fail("'{}' is not a number of CPUs; write it like 2, 0.5 or none", text);
    }
    // cpu.max takes no quota under 1 ms in 100.
    return {10 * in_range(quantity->number * 100, most_cpus * 100, text)};
}

std::string to_text(Bytes size) {
    std::string unit;
    for (const char letter : size_letters) {
        if (size.count == 0 || size.count % 1024 != 0) break;
        size.count /= 1024;
        unit = letter;
    }
    return std::to_string(size.count) + unit;
}

std::string to_text(Duration duration) {
    std::string text;
    int64_t left = duration.count();
    for (const TimeUnit& unit : time_units) {
        if (left >= unit.milliseconds) text += fmt::format("{}{}", left / unit.milliseconds, unit.name);
        left %= unit.milliseconds;
    }
    return text.empty() ? "0s" : text;
}

std::string to_text(uint64_t count) {
    return std::to_string(count);
}

std::string to_text(Cpus cpus) {
    return fmt::format("{}", static_cast<double>(cpus.thousandths) / 1000);
}

}  // namespace agentbox
