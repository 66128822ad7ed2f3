#include "policy/units.hpp"

#include <catch2/catch.hpp>

using namespace agentbox;
using namespace std::chrono_literals;

TEST_CASE("every spelling of a size is a power of 1024") {
    for (const char* text : {"512m", "512M", "512MB", "512MiB", "0.5G", "536870912", "512 M"}) {
        CAPTURE(text);
        CHECK(parse_size(text).count == 536'870'912);
    }
    CHECK(parse_size("1.5G").count == 1'610'612'736);
}

TEST_CASE("durations add up their parts, and a bare number is seconds") {
    CHECK(parse_duration("30") == 30s);
    CHECK(parse_duration("500ms") == 500ms);
    CHECK(parse_duration("0.5") == 500ms);
    CHECK(parse_duration("1h30m") == 90min);
}

TEST_CASE("malformed, zero and overflowing quantities are refused") {
    for (const char* text :
         {"", "M", "-1", "0", "1X", "1e3", "1..2", "1G1", "nan", "99999999999999999999G"}) {
        CAPTURE(text);
        CHECK_THROWS(parse_size(text));
        CHECK_THROWS(parse_duration(text));
        CHECK_THROWS(parse_count(text));
        CHECK_THROWS(parse_cpus(text));
    }
    CHECK_THROWS(parse_duration("1m1h"));
    CHECK_THROWS(parse_duration("1h30"));
}

TEST_CASE("quantities are written as they are read") {
    CHECK(to_text(parse_size("1.5G")) == "1536M");
    CHECK(to_text(parse_size("1000")) == "1000");
    CHECK(to_text(parse_duration("90s")) == "1m30s");
    CHECK(to_text(parse_cpus("0.5")) == "0.5");
    CHECK(to_text(parse_cpus("4")) == "4");
}
