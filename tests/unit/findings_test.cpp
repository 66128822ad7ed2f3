#include <fmt/format.h>

#include <catch2/catch.hpp>

#include "findings/detectors.hpp"
#include "policy/net_decision.hpp"
#include "sys/sha256.hpp"

using namespace agentbox;
using namespace agentbox::audit;
using namespace std::chrono_literals;

namespace {

HostName host(std::string_view text) {
    return HostName::parse(text).value();
}

/// A sandbox that uses `share` of a CPU for `time`.
MiningDetector after(std::chrono::milliseconds time, double share, const Limit<Cpus>& cpus = {}) {
    MiningDetector detector(cpus);
    for (auto now = 0ms; now <= time; now += 50ms)
        detector.see_cpu(Clock::time_point(now),
                         std::chrono::duration_cast<std::chrono::microseconds>(now * share));
    return detector;
}

bool mines(MiningDetector detector, std::string_view name, uint16_t port) {
    detector.see_target(host(name), port);
    return detector.suspicion().has_value();
}

}  // namespace

TEST_CASE("a fork storm takes many processes, and the limit or a very great number") {
    CHECK(judge_forks(500, true, 512));
    CHECK(judge_forks(3000, false, std::nullopt));
    CHECK(!judge_forks(400, false, 512));
    CHECK(!judge_forks(3, true, 128));
    CHECK(!judge_forks(8, true, 8));
}

TEST_CASE("mining takes both sustained CPU and a pool") {
    CHECK(mines(after(6s, 1), "pool.supportxmr.com", 443));
    CHECK(mines(after(6s, 4), "203.0.113.9", 14444));
    CHECK(mines(after(6s, 0.5, Cpus{500}), "stratum.example.org", 0));
    CHECK(!mines(after(3s, 4), "pool.supportxmr.com", 443));
    CHECK(!mines(after(60s, 0.3), "pool.supportxmr.com", 443));
    CHECK(!mines(after(60s, 4), "pool.ntp.org", 443));
    CHECK(!mines(after(60s, 4), "selenium.test", 4444));
    CHECK(!mines(after(60s, 4), "localhost", 3333));
}

TEST_CASE("Stratum is told from other JSON-RPC") {
    MiningDetector detector = after(6s, 1);
    const Endpoint target{host("a.test"), 9000};
    detector.see_first_bytes(target, R"({"method":"login","params":{"user":"me"}})");
    CHECK(!detector.suspicion());
    detector.see_first_bytes(target, R"({"method":"login","params":{"login":"w","pass":"x","agent":"m/6"}})");
    CHECK(detector.suspicion());
}

TEST_CASE("a scan is many denied names or bare addresses in a short time") {
    const auto scans = [](std::string_view pattern, std::chrono::seconds pause, bool is_denied) {
        ScanDetector detector;
        for (int i = 1; i <= 200; ++i)
            detector.see_target(Clock::time_point(i * pause), host(fmt::format(fmt::runtime(pattern), i)),
                                443, is_denied);
        return detector.suspicion().has_value();
    };
    CHECK(scans("host{}.test", 0s, true));
    CHECK(scans("203.0.113.{}", 0s, false));
    CHECK(!scans("host{}.test", 0s, false));
    CHECK(!scans("host{}.test", 2s, true));
    CHECK(!scans("retried.test", 0s, true));
}

TEST_CASE("data in names is told from the names of cloud services") {
    SmugglingDetector detector;
    for (int i = 0; i < 50; ++i) {
        detector.see_name(fmt::format("productionresultssa{}.blob.core.windows.net", i));
        detector.see_name(fmt::format("ec2-203-0-113-{}.compute-1.amazonaws.com", i));
        detector.see_name(fmt::format("rr{}---sn-4g5e6nzz.googlevideo.com", i));
        detector.see_name(sha256("one account").substr(0, 32) + ".r2.cloudflarestorage.com");
    }
    CHECK(!detector.suspicion());
    for (int i = 0; i < 8; ++i)
        detector.see_name(fmt::format("mzxw6ytb{}i4dsnrvgq3tm2lom5zq.t.evil.test", i));
    CHECK(detector.suspicion() == "224 characters of encoded data in names under evil.test");
}

TEST_CASE("an approval can lift neither a deny rule nor the ban on private addresses") {
    NetworkPolicy policy{.mode = NetworkMode::allowlist, .deny = {NetworkRule::parse("*.bad.test")}};
    NetworkJudge judge(policy, true);
    for (const char* name : {"a.bad.test", "169.254.169.254", "10.0.0.1", "localhost", "::1", "0x7f.1"})
        CHECK(!judge.may_ask_about({host(name), 80}));

    const Endpoint target{host("good.test"), 80};
    CHECK(!NetworkJudge(policy).may_ask_about(target));
    REQUIRE(judge.may_ask_about(target));
    judge.approve(target);
    CHECK(!judge.judge_connection(target));
    CHECK(judge.judge_connection({target.host, 443}));
    CHECK(judge.judge_address(target, IpAddress::parse("169.254.169.254").value(), {}));
}
