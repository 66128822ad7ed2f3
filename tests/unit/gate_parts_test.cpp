#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "gate/confined/budget.hpp"
#include "gate/confined/dns/query.hpp"
#include "gate/confined/dns/synthetic_addresses.hpp"
#include "gate/confined/http/websocket_scrubber.hpp"
#include "sys/base64.hpp"

using namespace agentbox;
using namespace agentbox::gate;
using namespace std::chrono_literals;
using namespace std::string_literals;

namespace {

constexpr const char* secret = "s3cr3t/value+x";
constexpr const char* placeholder = "agentbox_placeholder";

HostName name(const std::string& text) {
    return HostName::parse(text).value_or(HostName());
}

}  // namespace

TEST_CASE("a secret is replaced wherever the stream is cut") {
    const Substitutions forms = forms_of(secret, placeholder);
    const std::string text = "s3c"s + secret + secret + "\n s3cr3t%2Fvalue%2Bx s3cr3t\\/value+x s3cr";
    for (size_t size = 1; size <= text.size(); ++size) {
        Scrubber scrubber(forms);
        std::string output;
        for (size_t at = 0; at < text.size(); at += size) output += scrubber.feed(text.substr(at, size));
        CHECK(output + scrubber.finish() == fmt::format("s3c{0}{0}\n {0} {0} s3cr", placeholder));
    }
}

TEST_CASE("a secret is found at every offset inside base64") {
    const Substitutions forms = forms_of(secret, placeholder);
    for (const char* user : {"", "a", "ab"}) {
        const std::string encoded = to_base64(user + ":"s + secret + "!");
        CHECK(Scrubber(forms).finish(encoded).find(encoded.substr(8, 8)) == std::string::npos);
    }
}

TEST_CASE("what is held back tells only how the secret begins, and other text is not held") {
    const Substitutions forms = forms_of(secret, placeholder);
    CHECK(Scrubber(forms).feed("line\ns3cr3t") == Scrubber(forms).feed("line\ns3xxxx"));
    CHECK(Scrubber(forms).feed("tick1tick2...") == "tick1tick2...");
    CHECK(Scrubber(forms, Scrubber::Length::kept).finish(secret) == "agentbox_place");
    CHECK(Scrubber(forms).feed("data: s3c\n\n") == "data: s3c\n\n");
}

TEST_CASE("a secret that spans WebSocket frames is replaced, and a ping between them passes") {
    const Substitutions forms = forms_of(secret, placeholder);
    const std::string frames = "\x01\x06s3cr3t\x89\x02hi\x80\x08/value+x\x82\x00"s;
    for (size_t size = 1; size <= frames.size(); ++size) {
        WebSocketScrubber scrubber(forms);
        std::string output;
        for (size_t at = 0; at < frames.size(); at += size) output += scrubber.feed(frames.substr(at, size));
        CHECK(output == "\x89\x02hi\x81\x14"s + placeholder + "\x82\x00"s);
    }
    CHECK_THROWS(WebSocketScrubber(forms).feed("\xc1\x01x"));
}

TEST_CASE("the limit on requests a minute holds for any sixty seconds") {
    const NetworkLimits limits{.requests_per_minute = 2};
    Budget budget(limits);
    const auto start = Clock::now();
    CHECK_FALSE(budget.admit_request("a", start));
    CHECK_FALSE(budget.admit_request("a", start + 30s));
    CHECK(budget.admit_request("a", start + 59s));
    CHECK_FALSE(budget.admit_request("a", start + 60s));
    CHECK(budget.admit_request("a", start + 89s));
}

TEST_CASE("bandwidth keeps to its rate, and a pause earns no burst") {
    const NetworkLimits limits{.rate = Bytes{100'000}};
    Budget budget(limits);
    auto now = Clock::now() + 1h;
    size_t moved = 0;
    for (int step = 0; step < 10'000; ++step, now += 1ms) {
        const size_t granted = budget.grant(1 << 20, now);
        budget.spend(granted);
        moved += granted;
    }
    CHECK(moved >= 990'000);
    CHECK(moved <= 1'010'000);
}

TEST_CASE("a DNS query that is cut short is not answered") {
    const std::string packet = "\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0\x03"s + "API\x04test\0\0\x01\0\x01"s;
    for (size_t size = 0; size < packet.size(); ++size) CHECK_FALSE(DnsQuery::parse(packet.substr(0, size)));
    CHECK(DnsQuery::parse(packet).value_or(DnsQuery()).name() == name("api.test"));
}

TEST_CASE("synthetic addresses are bounded, and a retired one means no other name") {
    SyntheticAddresses names;
    const IpAddress first = names.assign(name("first.test")).address;
    CHECK(names.assign(name("first.test")).address == first);
    CHECK(names.meaning_of(HostName(first)) == name("first.test"));
    for (size_t i = 1; i < SyntheticAddresses::capacity; ++i) names.assign(name(fmt::format("n{}.test", i)));
    CHECK(names.assign(name("last.test")).retired == first);
    CHECK(names.meaning_of(HostName(first)) == HostName(first));
}
