#include "plan/ecosystem.hpp"

#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "plan/patterns.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::ecosystems;
using namespace agentbox::testing;

namespace {

/// How Maven's repository is shown, if it is.
std::optional<MountKind> repository(FakeHost& fake, const std::string& mounts,
                                    const std::vector<std::string>& settings = {}) {
    fake.add("/home/u/project/pom.xml");
    fake.add("/home/u/.m2/repository", FileKind::directory);
    fake.add("/proc/self/mounts", FileKind::file, mounts);
    for (const Mount& mount : fake.plan(settings).mounts) {
        if (mount.source == Path("/home/u/.m2/repository")) return mount.kind;
    }
    return std::nullopt;
}

constexpr const char* one_disk = "/dev/vda / ext4 rw 0 0\n";

}  // namespace

TEST_CASE("every ecosystem parses, and the build has found what announces it") {
    for (const EcosystemFile& file : ecosystem_files()) {
        INFO(file.name);
        const Ecosystem ecosystem = parse_ecosystem(file);
        CHECK(split(file.on_path, ' ').size() == ecosystem.managers.size());
        for (const Installation& installation : ecosystem.installations) {
            CHECK(contains(split(installation.given_by.empty() ? "" : file.given_by, ' '),
                           installation.given_by) != installation.given_by.empty());
            CHECK((installation.folder.empty() || installation.folder.back().starts_with("~/")));
        }
        for (const UserSetting& setting : ecosystem.settings)
            CHECK_NOTHROW(Regex(setting.pattern), Regex(setting.except));
        for (const Pointer& pointer : ecosystem.pointers) CHECK_NOTHROW(Regex(pointer.pattern));
        for (const Cache& cache : ecosystem.caches) {
            CHECK(cache.folder.back().starts_with("~/"));
            CHECK((!cache.downloads.empty() || !file.markers.empty()));
            for (const Proof& proof : cache.proofs) CHECK_NOTHROW(Regex(proof.pattern));
            for (const Origins& origins : cache.origins) CHECK_NOTHROW(Regex(origins.pattern));
            for (const Use& use : cache.uses) CHECK_NOTHROW(Regex(use.pattern));
            for (const auto* selections : {&cache.private_entries, &cache.public_entries}) {
                for (const Selection& selection : *selections) {
                    for (const std::string& pattern : selection.matching) CHECK_NOTHROW(Regex(pattern));
                    for (const std::string& pattern : selection.unless) CHECK_NOTHROW(Regex(pattern));
                }
            }
        }
    }
}

TEST_CASE("a mistyped key of an ecosystem is refused") {
    CHECK_THROWS_WITH(parse_ecosystem({.text = "[[cache]]\nwithheld = ['A']"}),
                      Catch::Contains("'withheld'"));
}

TEST_CASE("a cache that cannot be overlaid is read-only, or left out where the tool can download") {
    FakeHost fake;
    CHECK(repository(fake, one_disk) == MountKind::overlay);
    CHECK(repository(fake, std::string(one_disk) + "a /home/u/.m2 fuse.sshfs rw 0 0\n") == MountKind::bind);
    fake.host.overlay_works = false;
    CHECK(repository(fake, one_disk) == MountKind::bind);
    CHECK_FALSE(repository(fake, one_disk, {"network.allow=proxy.test"}));
}

TEST_CASE("a cache that cannot be idmapped does not cost a root caller its stand-in") {
    FakeHost fake;
    fake.host.caller = {0, 0};
    fake.host.sandbox_user = {70000, 70000};
    CHECK(repository(fake, one_disk) == MountKind::overlay);
    CHECK(repository(fake, "a / overlay rw 0 0\nb /home/u/project ext4 rw 0 0\n") == MountKind::bind);
    for (const Mount& mount : fake.plan().mounts)
        CHECK((!mount.act_as || mount.source == Path("/home/u/project")));
}
