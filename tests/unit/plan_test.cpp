#include <catch2/catch.hpp>

#include "fake_host.hpp"
#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

using namespace agentbox;
using namespace agentbox::testing;
using Catch::Contains;

namespace {

List targets(const Plan& plan, MountKind kind) {
    List found;
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == kind && !mount.target.str().starts_with("/proc/"))
            found.push_back(mount.target.str());
    }
    return found;
}

bool can_read(const Plan& plan, const char* path) {
    return any_of(plan.landlock.rules, [&](const PathRule& rule) {
        return rule.kind == PathRule::Kind::files && rule.path.contains(Path(path));
    });
}

}  // namespace

TEST_CASE("paths compare by whole components") {
    CHECK(Path("/a//b/./c/../").str() == "/a/b");
    CHECK(Path("/../..").is_root());
    CHECK(Path("/a").contains(Path("/a/b")));
    CHECK_FALSE(Path("/a").contains(Path("/ab")));
}

TEST_CASE("resolving follows symlinks before dot-dot, and gives up on loops") {
    FakeHost machine;
    machine.add("/loop", FileKind::symlink, "loop");
    CHECK(resolve(machine, "/bin/..").path.str() == "/usr");
    CHECK_FALSE(resolve(machine, "/loop/x").exists());
}

TEST_CASE("by default the host shows only system folders and the workspace, and no write reaches it") {
    FakeHost machine;
    for (const char* file :
         {"/etc/shadow", "/etc/pip.conf", "/etc/ssl/private/k", "/etc/ssl/certs/c", "/opt/x"})
        machine.add(file);
    const Plan plan = machine.plan();
    CHECK(targets(plan, MountKind::bind) == List{"/etc/ssl/certs", "/usr"});
    CHECK(targets(plan, MountKind::overlay) == List{"/home/u/project"});
    CHECK(plan.mounts.back().kind == MountKind::alias);
    CHECK(plan.writable.empty());
    for (const PathRule& rule : plan.landlock.rules) {
        const bool is_scratch = contains(targets(plan, MountKind::scratch), rule.path.str());
        CHECK(rule.access.write ==
              (is_scratch || rule.path.str() == "/home/u/project" || rule.path.str() == "/proc"));
    }
}

TEST_CASE("a workspace is copied once an overlay has failed") {
    FakeHost machine;
    CHECK(machine.plan().workspace.mode == WorkspaceMode::cow);
    machine.host.overlay_works = false;
    CHECK(machine.plan().workspace.mode == WorkspaceMode::copy);
}

TEST_CASE("a workspace under /workspace is only at its own path") {
    FakeHost machine;
    machine.add("/workspace/app", FileKind::directory);
    const Plan plan = machine.plan({"workspace.path=/workspace/app"});
    CHECK(targets(plan, MountKind::alias).empty());
    CHECK(plan.start_folder.str() == "/workspace/app");
}

TEST_CASE("a mask follows its file into every mount, and its parents are pinned where writes last") {
    FakeHost machine;
    machine.add("/home/u/project/a/b/key");
    const Plan plan = machine.plan({"filesystem.hide=**/key", "filesystem.read=a:/again"}, "medium");
    CHECK(targets(plan, MountKind::mask) == List{"/again/b/key", "/home/u/project/a/b/key"});
    CHECK(targets(plan, MountKind::pin) == List{"/home/u/project/a", "/home/u/project/a/b"});
}

TEST_CASE("an .npmrc is masked only when it holds a token") {
    FakeHost machine;
    machine.add("/home/u/project/.npmrc", FileKind::file, "legacy-peer-deps=true\n//r/:_authToken=${TOKEN}");
    CHECK(machine.plan().workspace.masked.empty());
    machine.add("/home/u/project/.npmrc", FileKind::file, "//r/:_authToken=abc");
    CHECK(machine.plan().workspace.masked.size() == 1);
}

TEST_CASE("an engine's socket is sensitive by any path") {
    FakeHost machine;
    machine.add("/run/docker.sock", FileKind::socket);
    machine.add("/var/run", FileKind::symlink, "/run");
    for (const char* grant : {"filesystem.write=/var/run/docker.sock", "filesystem.read=/run"}) {
        CHECK_THROWS_WITH(machine.plan({grant}), Contains("--allow-sensitive"));
        CHECK_NOTHROW(machine.plan({grant, "filesystem.allow_sensitive=true"}));
    }
}

TEST_CASE("a root caller acts as root only in what it granted") {
    FakeHost machine;
    machine.host.caller = {0, 0};
    machine.host.sandbox_user = {7, 7};
    const Plan plan = machine.plan();
    CHECK((plan.identity.inside.uid != 0 && plan.identity.outside.uid == 7 && plan.limits.pids_by_rlimit));
    for (const Mount& mount : plan.mounts)
        CHECK(mount.act_as.has_value() == (mount.kind == MountKind::overlay));

    machine.host.sandbox_user.reset();
    CHECK(contains(machine.plan().seccomp.guards, Guard::ask_forks));
    CHECK_THROWS_WITH(machine.plan({"strict=true"}), Contains("root:"));
}

TEST_CASE("without mounts, Landlock grants a mask's neighbours and not the mask") {
    FakeHost machine;
    for (const char* name : {".env", "a/key", "a/code", "b/code"})
        machine.add(fmt::format("/home/u/project/{}", name));
    const Plan plan = machine.plan({"filesystem.hide=a/key"}, "low");
    CHECK((can_read(plan, "/home/u/project/a/code") && can_read(plan, "/home/u/project/b/code")));
    for (const char* path :
         {"/home/u/project/.env", "/home/u/project/a/key", "/home/u/x", "/tmp/x", "/proc/1"}) {
        CHECK_FALSE(can_read(plan, path));
    }
}

TEST_CASE("seccomp stands in for what an older Landlock lacks, and none at all is refused") {
    FakeHost machine;
    const auto has = [&](Guard guard) { return contains(machine.plan({}, "low").seccomp.guards, guard); };
    for (const int abi : {2, 3, 6, 9}) {
        machine.host.landlock_abi = abi;
        CHECK(has(Guard::no_truncate) == (abi < 3));
        CHECK(has(Guard::ask_signals) == (abi < 6));
        CHECK(has(Guard::no_unix_sockets) == (abi < 9));
    }
    machine.host.landlock_abi = 0;
    CHECK_THROWS_WITH(machine.plan(), Contains("Landlock"));
}

TEST_CASE("a cgroup leaves nothing degraded, and a limit that nothing enforces is listed") {
    FakeHost machine;
    CHECK(machine.plan().limits.cpus == std::vector{1, 2, 3, 4});
    machine.host.has_cgroup = machine.host.cgroup_limits_cpu = true;
    CHECK(machine.plan({"limits.cpus=0.5"}).degraded.empty());
    CHECK_THAT(machine.plan({"limits.io_rate=1M"}).degraded.at(0), Contains("io_rate"));
}

TEST_CASE("what the host executes is known at any depth and in any case") {
    for (const char* path :
         {".envrc", "a/.VSCode/tasks.json", ".git/hooks/x", "a/.git", ".git/modules/a/b/config"}) {
        CHECK(is_host_executed(path));
    }
    for (const char* path : {"config", "src/hooks/x", ".git/refs/heads/hooks", ".gitignore"})
        CHECK_FALSE(is_host_executed(path));
}
