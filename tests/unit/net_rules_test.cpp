#include <catch2/catch.hpp>

#include "policy/net_decision.hpp"

using namespace agentbox;

namespace {

using Texts = std::vector<std::string>;

Endpoint at(const std::string& host, uint16_t port = 443) {
    return {HostName::parse(host).value_or(HostName()), port};
}

IpAddress ip(const std::string& text) {
    const auto address = IpAddress::parse(text);
    REQUIRE(address);
    return address.value_or(IpAddress());
}

struct Rules {
    explicit Rules(const Texts& allow, const Texts& deny = {}, NetworkMode mode = NetworkMode::allowlist) {
        policy.mode = mode;
        for (const auto& text : allow) policy.allow.push_back(NetworkRule::parse(text));
        for (const auto& text : deny) policy.deny.push_back(NetworkRule::parse(text));
    }

    NetworkJudge judge() const { return NetworkJudge(policy); }
    bool connects(const std::string& host, uint16_t port = 443) const {
        return !judge().judge_connection(at(host, port));
    }
    bool dials(const std::string& host, const std::string& address,
               const std::vector<IpAddress>& own = {}) const {
        return connects(host) && !judge().judge_address(at(host), ip(address), own);
    }
    Objection ask(const std::string& method, const std::string& text) const {
        const auto parsed = Url::parse(text);
        REQUIRE(parsed);
        const Url url = parsed.value_or(Url());
        return judge().judge_request({url.endpoint(), url.scheme, method, url.resource});
    }
    bool gets(const std::string& path) const { return !ask("GET", "https://api.test" + path); }

    NetworkPolicy policy;
};

const Texts& reserved_addresses() {
    static const Texts addresses{"127.0.0.1",
                                 "127.9.9.9",
                                 "0.0.0.0",
                                 "10.1.2.3",
                                 "172.16.0.1",
                                 "172.31.255.255",
                                 "192.168.1.1",
                                 "100.64.0.1",
                                 "169.254.1.1",
                                 "169.254.169.254",
                                 "100.100.100.200",
                                 "168.63.129.16",
                                 "224.0.0.1",
                                 "255.255.255.255",
                                 "::1",
                                 "::",
                                 "fe80::1",
                                 "fd00::1",
                                 "fd00:ec2::254",
                                 "ff02::1",
                                 "::ffff:127.0.0.1",
                                 "::ffff:a9fe:a9fe",
                                 "::10.0.0.1",
                                 "64:ff9b::10.0.0.1",
                                 "64:ff9b:1::1",
                                 "2002:a00:1::1",
                                 "2001::1"};
    return addresses;
}

}  // namespace

TEST_CASE("a host rule opens ports 80 and 443 of exactly that name") {
    const Rules rules({"API.test."});
    for (const char* host : {"api.test", "Api.TEST", "api.test."}) CHECK(rules.connects(host));
    CHECK(rules.connects("api.test", 80));
    CHECK_FALSE(rules.connects("api.test", 22));
    for (const char* host : {"xapi.test", "x.api.test", "api.test.evil.test", "api.tes", "test"})
        CHECK_FALSE(rules.connects(host));
}

TEST_CASE("a wildcard matches whole labels below its name") {
    const Rules rules({"*.api.test:22"});
    CHECK(rules.connects("a.api.test", 22));
    CHECK(rules.connects("a.b.api.test", 22));
    CHECK_FALSE(rules.connects("api.test", 22));
    CHECK_FALSE(rules.connects("evilapi.test", 22));
    CHECK_FALSE(rules.connects("a.api.test", 443));
}

TEST_CASE("deny wins, and without a port it covers every port") {
    const Rules rules({"*.test", "bad.test:22"}, {"bad.test", "half.test:80"});
    CHECK(rules.connects("good.test"));
    CHECK_FALSE(rules.connects("BAD.test."));
    CHECK_FALSE(rules.connects("bad.test", 22));
    CHECK(rules.judge().judge_name(at("bad.test").host));
    CHECK_FALSE(rules.connects("half.test", 80));
    CHECK(rules.connects("half.test", 443));
}

TEST_CASE("every numeric spelling of an address is that address") {
    for (const char* text : {"127.1", "0x7f.1", "0177.0.0.1", "2130706433", "0X7F000001", "127.0.0.1.",
                             "[::ffff:127.0.0.1]", "::FFFF:7f00:1"}) {
        CAPTURE(text);
        CHECK(at(text).host.str() == "127.0.0.1");
    }
    CHECK_FALSE(Rules({}, {"8.8.8.0/24"}, NetworkMode::any_public).connects("134744072"));
    CHECK_FALSE(Rules({}, {"8.8.8.0/24"}, NetworkMode::any_public).connects("64:ff9b::808:808"));
}

TEST_CASE("what is not a host name has no normal form") {
    for (const std::string& text : Texts{"", ".", "a..b", ".a", "a.b..", "a b", "a/b", "a@b", "a%2eb", "a,b",
                                         "1.2.3.4.5", "a.1", "256.1.1.1", "fe80::1%eth0", "b\xc3\xbc.test",
                                         std::string("a\0.b", 4), std::string(64, 'a') + ".test"}) {
        CAPTURE(text);
        CHECK_FALSE(HostName::parse(text));
    }
}

TEST_CASE("an address that is not public needs a grant of its own in every mode") {
    const Rules by_name({"api.test", "0.0.0.0/0:443", "[::]/0:443"});
    const Rules open({}, {}, NetworkMode::any_public);
    for (const std::string& address : reserved_addresses()) {
        CAPTURE(address);
        CHECK_FALSE(by_name.dials("api.test", address));
        CHECK_FALSE(by_name.dials(address, address));
        CHECK_FALSE(open.dials("api.test", address));
        CHECK_FALSE(open.dials(address, address));
        const Rules granted({"api.test", at(address).str()});
        CHECK(granted.dials("api.test", address));
        CHECK(granted.dials(address, address));
    }
    for (const char* address : {"8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::8.8.8.8"}) {
        CHECK(by_name.dials("api.test", address));
        CHECK(open.dials(address, address));
    }
}

TEST_CASE("a grant of the link-local range leaves the metadata service closed") {
    const Rules rules({"api.test", "169.254.0.0/16:443"});
    CHECK(rules.dials("api.test", "169.254.1.1"));
    CHECK_FALSE(rules.dials("api.test", "169.254.169.254"));
}

TEST_CASE("the host's own public address needs a grant") {
    CHECK_FALSE(Rules({"api.test"}).dials("api.test", "8.8.8.8", {ip("8.8.8.8")}));
    CHECK(Rules({"api.test", "8.8.8.8:443"}).dials("api.test", "8.8.8.8", {ip("8.8.8.8")}));
}

TEST_CASE("a pin lifts the ban for its own name, and a deny rule still wins") {
    Rules rules({"api.test", "other.test"});
    rules.policy.pins = {{HostPattern::parse("api.test"), ip("10.0.0.5")},
                         {HostPattern::parse("no.test"), ip("10.0.0.5")}};
    CHECK(rules.dials("api.test", "10.0.0.5"));
    CHECK_FALSE(rules.dials("other.test", "10.0.0.5"));
    CHECK_FALSE(rules.dials("no.test", "10.0.0.5"));
    rules.policy.deny.push_back(NetworkRule::parse("10.0.0.0/8"));
    CHECK_FALSE(rules.dials("api.test", "10.0.0.5"));
}

TEST_CASE("a host port is no grant for names that resolve to loopback") {
    Rules rules({"api.test"});
    rules.policy.host_ports = {443};
    CHECK(rules.dials("localhost", "127.0.0.1"));
    CHECK(rules.dials("localhost", "::1"));
    CHECK_FALSE(Rules({"127.0.0.1:443"}).dials("localhost", "::1"));
    CHECK_FALSE(rules.dials("api.test", "127.0.0.1"));
}

TEST_CASE("a range allows addresses, and no name") {
    const Rules rules({"10.0.0.0/8:443", "[fd00::]/8:443"});
    CHECK(rules.dials("10.9.9.9", "10.9.9.9"));
    CHECK(rules.dials("fd12::1", "fd12::1"));
    CHECK_FALSE(rules.connects("11.0.0.1"));
    CHECK(rules.judge().judge_name(at("api.test").host));
}

TEST_CASE("public mode opens the web ports only") {
    const Rules rules({}, {"bad.test"}, NetworkMode::any_public);
    CHECK(rules.connects("any.test", 80));
    CHECK_FALSE(rules.connects("any.test", 22));
    CHECK_FALSE(rules.connects("bad.test"));
    CHECK_FALSE(rules.judge().handling_of(at("any.test")).any_protocol);
}

TEST_CASE("a URL prefix matches whole segments, its method and its scheme") {
    const Rules rules({"GET https://api.test/v1"});
    for (const char* path : {"/v1", "/v1/", "/v1/a?x=/../[y]", "/v%31/a", "/v1/@scope%2fname"})
        CHECK(rules.gets(path));
    for (const char* path : {"/", "/v10", "/V1", "/x/v1", "//v1", "/v1%2fa", "/v1;a", "/?/v1"})
        CHECK_FALSE(rules.gets(path));
    CHECK(rules.ask("POST", "https://api.test/v1"));
    CHECK(rules.ask("GET", "http://api.test:443/v1"));
}

TEST_CASE("no spelling of a parent folder leaves an allowed prefix") {
    const Rules rules({"https://api.test/v1"});
    for (const char* path :
         {"/v1/../admin", "/v1/%2e%2E/admin", "/v1/..%2fadmin", "/v1/%252e%252e/admin", "/v1/..;/admin",
          "/v1/..%5cadmin", "/v1/..\\admin", "/v1/.%2e%20/admin", "/v1/..%00/admin", "/v1/%zz",
          "/v1/%2525252e%2525252e/admin", "/v1/%c0%ae%c0%ae/admin", "/v1/%25u002e%25u002e/admin"}) {
        CAPTURE(path);
        CHECK_FALSE(rules.gets(path));
    }
}

TEST_CASE("no spelling of a denied prefix gets round it") {
    const Rules rules({"api.test"}, {"https://api.test/admin", "DELETE https://api.test"});
    for (const char* path : {"/admin", "/admin/x", "/ADMIN", "//admin", "/%61dmin", "/%2561dmin", "/./admin",
                             "/x/../admin", "/admin;x", "/admin.", "/admin%2fx", "/admin?x", "/;/admin"}) {
        CAPTURE(path);
        CHECK_FALSE(rules.gets(path));
    }
    CHECK(rules.gets("/administrator"));
    CHECK(rules.ask("GET", "http://api.test/admin"));
    CHECK(rules.ask("delete", "https://api.test/x"));
}

TEST_CASE("TLS is opened only for a credential, a path rule or a request limit") {
    const auto opens = [](const Rules& rules) { return rules.judge().handling_of(at("api.test")).open_tls; };
    CHECK_FALSE(opens(Rules({"api.test"})));
    CHECK_FALSE(opens(Rules({"https://api.test/"})));
    CHECK_FALSE(opens(Rules({"api.test", "https://api.test/v1", "https://other.test/v1"})));
    CHECK(opens(Rules({"https://api.test/v1"})));
    CHECK(opens(Rules({"GET https://api.test"})));
    CHECK(opens(Rules({"api.test:443"}, {"https://api.test/admin"})));
    Rules limited({"api.test"});
    limited.policy.limits.requests = 5;
    CHECK(opens(limited));
    Rules with_secret({});
    with_secret.policy.credentials.push_back({"TOKEN", NetworkRule::parse("api.test")});
    CHECK(opens(with_secret));
}

TEST_CASE("a hint holds nothing that a shell would obey") {
    const Objection refusal = Rules({"https://api.test/v1"}).ask("`id`", "https://api.test/a'$(b);c?d");
    CHECK(refusal.value_or(Refusal()).hint == "--allow-net https://api.test/a%27%24%28b%29%3Bc");
}

TEST_CASE("a star in a path stands for one segment, however a server reads it") {
    Rules rules({"POST https://api.test/*/*/fetch"});
    CHECK_FALSE(rules.ask("POST", "https://api.test/a/b.git/fetch"));
    for (const char* path : {"a/fetch", "a/b/c/fetch", "a//fetch", "a%2Fb/push/fetch", "a%252Fb/push/fetch",
                             "a%5Cb/push/fetch", "a/;b/fetch", "a/../fetch", "a/push%3F/fetch"}) {
        CAPTURE(path);
        CHECK(rules.ask("POST", std::string("https://api.test/") + path));
    }
}

TEST_CASE("no spelling of the segment at a star gets round a deny rule") {
    const Rules rules({"api.test"}, {"https://api.test/projects/*/keys"});
    for (const char* segment : {"a", "a%2Fb", "a%252Fb", "a%5Cb", "%2F", ";a", "", "./a", "a%2Fb/"}) {
        CAPTURE(segment);
        CHECK_FALSE(rules.gets(std::string("/projects/") + segment + "/keys"));
    }
    for (const char* path :
         {"/projects/a/b/keys", "/projects/keys", "/projects/a%2Fb/files", "/a%2Fb/c/keys"})
        CHECK(rules.gets(path));
}

TEST_CASE("the user's own registry may have a private address, but none that is link-local or for metadata") {
    Rules rules({"GET https://api.test/team", "other.test", "api.test:8443"}, {"10.9.0.0/16"});
    CHECK_FALSE(rules.dials("api.test", "10.1.2.3"));
    rules.policy.allow.front().may_be_private = true;
    for (const char* address : {"10.1.2.3", "127.0.0.1", "fd00::1"}) CHECK(rules.dials("api.test", address));
    for (const char* address :
         {"169.254.1.1", "169.254.169.254", "100.100.100.200", "168.63.129.16", "fe80::1", "fd00:ec2::254",
          "::ffff:a9fe:a9fe", "64:ff9b::a9fe:a9fe", "10.9.0.1"}) {
        CAPTURE(address);
        CHECK_FALSE(rules.dials("api.test", address));
    }
    CHECK_FALSE(rules.dials("other.test", "10.1.2.3"));
    CHECK(rules.judge().judge_address(at("api.test", 8443), ip("10.1.2.3"), {}));
}

TEST_CASE("malformed rules are refused") {
    for (const char* text :
         {"", "*", "a.*.test", "*a.test", "a.test:0", "a.test:65536", "a.test:", "a.test/path",
          "10.0.0.0/33:80", "0x7f.1:80", "ftp://a.test", "get https://a.test", "GET a.test",
          "https://a.test/v1/*", "https://a.test/v*/a", "https://a.test/a//b", "https://a.test/a/../b",
          "https://a.test/?q", "https://u:p@a.test"}) {
        CAPTURE(text);
        CHECK_THROWS(NetworkRule::parse(text));
    }
}

TEST_CASE("the host of a URL is what follows its user name") {
    const Url url = Url::parse("HTTP://api.test:p%40ss@Evil.test:81?x").value_or(Url());
    CHECK(url.endpoint().str() == "evil.test:81");
    CHECK(url.authority.user_info == "api.test:p@ss");
    CHECK(url.resource == "/?x");
    for (const char* text :
         {"http://a.test\\@b.test/", "http://a.test#@b.test/", "http://a.test:99999/", "http:///x"})
        CHECK_FALSE(Url::parse(text));
}
