"""A long-lived sandbox shows the host's current version of whatever it has not changed."""

import json
import subprocess

import pytest
from harness import COW, require, wait_until
from service_support import service, user_service  # noqa: F401

pytestmark = pytest.mark.skipif(COW != "cow", reason="this kernel makes a copy in place of an overlay")
isolations = pytest.mark.parametrize("isolation", ["namespace", "gvisor"])

TREE = "find . -path ./.git -prune -o -printf '%p %y\\n' | sort; find . -path ./.git -prune -o -type f -print | sort | xargs cat"
GIT = "git log --format=%s; git status --porcelain"


def start(service, isolation="namespace"):
    if isolation == "gvisor":
        require("runsc")
    service.start("--isolation", isolation)


def make_repository(box, options=""):
    require("git")
    box.host(f"""git config --global user.name T; git config --global user.email t@example.test
        git init -q -b main {options} .; echo one > f; git add f; git commit -qm one""")


def assert_same(service, script=TREE):
    done = service.sh(script)
    assert (done.stdout, done.stderr) == (service.box.host(script), "")


def changes(service):
    listed = json.loads(service.ok("changes", "list", "a", "--json").stdout)
    return sorted(change["path"] for change in listed["changes"])


def leave_running(service, script):
    service.out(f"({script}; exec sleep {service.mark}) </dev/null >/dev/null 2>&1 &")
    wait_until(service.sleepers)


@isolations
def test_edited_replaced_created_and_deleted_files_follow(service, isolation):
    service.box.host("mkdir d; for f in edited replaced deleted d/replaced d/deleted; do echo old > $f; done")
    start(service, isolation)
    assert_same(service, "test ! -e created; test ! -e new; " + TREE)
    service.box.host("""echo longer > edited; echo new > created; rm deleted d/deleted; mkdir new; echo new > new/f
        for f in replaced d/replaced; do echo new > t; mv t $f; done""")
    assert_same(service, "test ! -e deleted && test ! -e d/deleted && " + TREE)
    assert changes(service) == []


@isolations
def test_replaced_and_deleted_folders_follow(service, isolation):
    service.box.host("mkdir -p a/deep b c; echo old | tee a/deep/f b/f c/f")
    start(service, isolation)
    assert_same(service, "touch c/t; rm c/t; " + TREE)
    service.box.host("rm -r a b c; mkdir -p a/deep; echo new | tee a/deep/g b")
    assert_same(service)
    assert changes(service) == []


def test_what_the_sandbox_changed_stays(service):
    service.box.host("echo old | tee edited deleted touched; mkdir d; echo old > d/f")
    start(service)
    service.out("echo mine > edited; rm deleted; touch -d @1000 touched; rm -r d; mkdir d both; echo mine > both/a")
    service.box.host("echo theirs > t; mv t edited; echo theirs | tee deleted d/g; mkdir both; echo theirs > both/b")
    assert service.out("cat edited; stat -c %Y touched; ls -d * d/* both/* 2>/dev/null || true").split() == [
        *("mine", "1000", "both", "both/a", "both/b", "d", "edited", "touched")
    ]


@isolations
def test_a_commit_on_the_host_shows_after_git_status_inside(service, isolation):
    make_repository(service.box)
    start(service, isolation)
    for number in range(2):
        service.out("touch f; git status")
        service.box.host(f"echo {number} | tee f g{number}; git add .; git commit -qm next; git gc -q")
        assert_same(service, GIT)


@pytest.mark.parametrize(
    ("options", "then"), [("--object-format=sha256", "true"), ("", "git update-index --index-version 4")]
)
def test_every_format_of_index_follows_until_something_is_staged(user_service, options, then):
    make_repository(user_service.box, options)
    user_service.box.host(then)
    start(user_service)
    user_service.out("git status")
    user_service.box.host("echo two > f; git commit -qam two")
    assert_same(user_service, GIT)
    user_service.out("echo mine > f; git add f")
    user_service.box.host("touch f; git status")
    assert user_service.out("git status --porcelain") == "M  f\n"


def test_a_commit_on_the_host_during_the_command_shows_in_the_next(user_service):
    make_repository(user_service.box)
    start(user_service)
    with user_service.spawn("git status >/dev/null; echo done; read line", stdin=subprocess.PIPE) as command:
        command.stdout.readline()
        user_service.box.host("echo two > f; git commit -qam two")
        command.communicate("\n")
    assert_same(user_service, GIT)


@isolations
def test_applied_changes_follow_the_host_again(service, isolation):
    service.box.host("echo old | tee edited deleted; mkdir remade; echo old > remade/f")
    start(service, isolation)
    service.out("rm -r deleted remade; mkdir new remade; echo mine | tee edited added new/f remade/g")
    service.ok("changes", "apply", "a")
    service.box.host("echo theirs | tee edited deleted new/f new/g remade/g remade/h; rm added")
    assert_same(service)
    assert changes(service) == []
    service.out("rm deleted")
    assert changes(service) == ["deleted"]


def test_a_file_that_a_background_process_holds_follows(service):
    service.box.host("mkdir d; echo old | tee d/replaced d/deleted; cp /bin/sleep d/program")
    start(service)
    leave_running(service, "cd d; ./program 100 & exec 3<replaced 4<deleted; until [ -e /proc/$!/exe ]; do :; done")
    wait_until(lambda: "program" in service.out("readlink /proc/*/exe || true"))
    service.box.host("cd d; echo new > t; mv t replaced; rm deleted program; echo new | tee program created")
    assert_same(service, "test ! -e d/deleted && " + TREE)
    assert service.out("cat /proc/[0-9]*/fd/4 2>/dev/null </dev/null || true") == "old\n"
    assert changes(service) == []


def test_a_background_writer_loses_nothing(service):
    service.box.write("log", "old\n")
    start(service)
    leave_running(service, "exec 7>>log")
    service.box.host("echo theirs > t; mv t log")
    assert service.out("echo mine >> $(ls -d /proc/[0-9]*/fd/7); cat log") == "old\nmine\n"


def test_a_replaced_folder_that_is_in_use_is_named_and_follows_once_it_is_free(user_service):
    user_service.box.write("dist/old")
    start(user_service)
    leave_running(user_service, "cd dist")
    user_service.box.host("rm -r dist; mkdir dist; touch dist/new")
    assert "dist while the sandbox has it in use" in user_service.sh("true").stderr
    user_service.out("for p in /proc/[0-9]*; do case $(readlink $p/cwd) in */dist*) kill ${p#/proc/};; esac; done")
    wait_until(lambda: not user_service.sleepers())
    assert_same(user_service)


def test_a_mask_stays_when_the_host_replaces_its_file(service):
    service.box.write(".env", "")
    start(service)
    leave_running(service, "exec 3<.env")
    service.box.host("echo TOKEN=hunter2 | tee t plain; mv t .env")
    service.ok("changes", "list", "a")
    assert service.sh("grep -l hunter2 .env plain").stdout == "plain\n"


def test_a_warm_sandbox_shows_what_the_host_did_while_it_waited(service):
    make_repository(service.box)
    service.start_pool()
    service.box.host("echo two > t; mv t f; git commit -qam two")
    assert service.ok("run", "--pool", "p", "--", "sh", "-c", f"cat f; {GIT}").stdout == "two\ntwo\none\n"


def test_a_write_through_a_mapping_is_not_taken_for_a_mere_copy(box):
    box.write("db", "AAAA")
    assert box.agentbox("start", "--name", "mapped", "--lifetime", "2m").returncode == 0
    try:
        for code in ["open('db', 'r+b').close()", "f = open('db', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[:4] = b'WORK'"]:
            assert box.agentbox("exec", "mapped", "python3", "-c", "import mmap; " + code).returncode == 0
        box.host("sleep 0.05; touch db")
        assert box.agentbox("exec", "mapped", "cat", "db").stdout == "WORK"
    finally:
        box.agentbox("stop", "mapped")


@pytest.mark.parametrize("hosts", ["HOST", "H"], ids=["longer", "same size"])
def test_after_an_apply_that_merges_the_sandbox_has_the_merged_file(service, hosts):
    service.box.host("seq 20 > a")
    start(service)
    service.out("sed -i 's/^20$/XX/' a")
    service.box.host(f"sleep 0.05; sed -i 's/^1$/{hosts}/' a")
    applied = service.ok("changes", "apply", "a")
    assert "merged" in applied.stdout + applied.stderr
    assert service.out("sed -n '1p;$p' a") == f"{hosts}\nXX\n" and changes(service) == []
    service.out("sed -i 's/^10$/again/' a")
    service.ok("stop", "a", "--apply")
    assert service.box.host("sed -n '1p;10p;$p' a") == f"{hosts}\nagain\nXX\n"
