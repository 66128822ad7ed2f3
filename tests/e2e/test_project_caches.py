"""A project's own caches: what its lockfiles prove of the user's, and what it has downloaded."""

import base64
import hashlib
import json
import os
import shutil
import subprocess

import pytest
from harness import COW, REPOSITORY, require
from test_findings import END_RUN, STORM

needs_overlay = pytest.mark.skipif(COW != "cow", reason="before Linux 6.6 a cache cannot be written to")
CONDA = ["-p", "conda"]
IN_CACHE = 'cd "$CONDA_PKGS_DIRS"; '
LIST = IN_CACHE + "find . -type f | sort | xargs -r cat"


def caches(box):
    return box.home / ".local/state/agentbox/packages/v1"


def words_seen(box, *flags):
    """In all files that the command finds in either home, outside the project."""
    found = box.out(f"grep -Rahos --exclude-dir=project 'WORD-[a-z]*' {box.home} ~; true", *flags)
    return {word.removeprefix("WORD-") for word in found.split()}


@pytest.mark.parametrize("flags", [[], ["-p", "medium"], ["--home", "kept"], ["--isolation", "gvisor"]])
def test_downloads_last_from_run_to_run_as_the_tool_left_them(box, flags):
    if "gvisor" in flags:
        require("runsc")
    flags = [*flags, *CONDA]
    box.out(IN_CACHE + "mkdir a b; echo 1 > a/1; echo 2 > a/2; echo 3 > b/3; ln -s a/1 link; chmod +x a/1; chmod 0 b", *flags)
    box.out(IN_CACHE + "test -x a/1; rm a/2; rm -r b; mkdir b; echo 4 > b/4; echo 5 >> link", *flags)
    assert box.out(LIST, *flags) == "1\n5\n4\n"
    assert not (box.home / ".conda").exists() and os.listdir(box.project) == []
    assert box.out("cat ~/.conda/pkgs/a/1; true", *flags, "--set", "filesystem.caches=false") == ""


def test_downloads_reach_no_other_project_and_no_run_that_writes_to_the_host(box):
    box.out(IN_CACHE + "echo WORD-mine > a", *CONDA)
    assert box.out(LIST, *CONDA) == "WORD-mine\n"
    assert box.out(LIST, *CONDA, cwd=box.folder(box.home / "other")) == ""
    assert box.out(LIST, "-p", "medium", *CONDA) == box.out(LIST, "--apply", *CONDA) == ""
    one, other = (["--rw", box.folder(box.outside / name), *CONDA] for name in "ab")
    box.out(IN_CACHE + "echo 1 > a", *one)
    assert (box.out(LIST, *one), box.out(LIST, *other), box.out(LIST, "-p", "medium", *CONDA)) == ("1\n", "", "")
    assert words_seen(box, "--ro", box.home / ".local", "--allow-sensitive") == set()
    box.project.rmdir()
    box.folder(box.project)
    assert box.out(LIST, *CONDA) == ""


def test_a_run_that_a_finding_has_ended_keeps_nothing(user_box):
    line = IN_CACHE + 'echo 1 > a; exec python3 -c "$0"'
    result = user_box.result(*CONDA, *END_RUN, "--pids", "64", "sh", "-c", line, STORM + "time.sleep(60)")
    assert result["reason"] == "finding" and user_box.out(LIST, *CONDA) == ""


def test_a_symlink_in_a_cache_leads_no_later_write_to_the_host(box):
    box.out(IN_CACHE + f"ln -s {box.outside} a; ln -s {box.outside}/file b; mkfifo c", *CONDA)
    box.out(IN_CACHE + "rm a b; mkdir a; echo 1 > a/file; echo 2 > b", *CONDA)
    assert box.out(LIST, *CONDA) == "1\n2\n" and os.listdir(box.outside) == []


def test_a_cache_stays_within_its_size(box):
    flags = [*CONDA, "--set", "packages.cache_size=100K"]
    box.out(IN_CACHE + "truncate -s 60K a", *flags)
    assert "are not kept" in box.sh(IN_CACHE + "truncate -s 1T b", *flags).stderr
    assert box.sh(IN_CACHE + "truncate -s 70K a; ls", *flags).stdout == box.out(IN_CACHE + "ls", *flags) == "a\n"
    assert "raise packages.cache_size" in box.sh(IN_CACHE + "truncate -s 60K b", *flags).stderr
    assert box.out(IN_CACHE + "ls", *flags) == ""
    assert list(caches(box).glob("*/*/files/*")) == []


def test_neither_downloads_nor_copies_of_the_users_packages_fill_the_disk(root_box):
    box = root_box
    state = box.folder(box.home / ".local/state")
    box.write("go.mod", "go 1.99.0\n")
    package = box.write(box.home / "go/pkg/mod/golang.org/toolchain@v0.0.1-go1.99.0.linux-amd64/a", "a")
    script = box.write(box.outside / "script", f"""mount -t tmpfs -o size=4M none {state}
        $AGENTBOX run -- true; cat {caches(box)}/*/*/size
        $AGENTBOX run -p conda -- sh -c '{IN_CACHE} yes | head -c 3800K > a' 2>&1
        echo >> go.mod; yes | head -c 3800K > {package}
        $AGENTBOX run -- true 2>&1; du -sk {state}""")
    size, downloads, copies, used = box.host(f"unshare -m sh -e {script}").splitlines()
    assert int(size) > 0, "the sweep knows what the copies take"
    assert "are not kept" in downloads and "gets no dependency cache" in copies and int(used.split()[0]) < 500


def test_a_run_sees_nothing_of_what_another_does_meanwhile(box):
    box.out(IN_CACHE + "echo 1 > a; echo 2 > b", *CONDA)
    with box.start(*CONDA, "sh", "-c", IN_CACHE + "echo ready; read line; cat *; echo 4 > d", stdin=subprocess.PIPE) as first:
        assert first.stdout.readline() == "ready\n"
        box.out(IN_CACHE + "echo changed > a; rm b; echo 3 > c", *CONDA)
        assert box.out(LIST, *CONDA) == "changed\n3\n"
        assert first.communicate("\n") == ("1\n2\n", "")
    assert box.out(LIST, *CONDA) == "1\n2\n4\n"
    assert len(list(caches(box).glob("*/*"))) == 1


def test_a_cache_of_the_first_format_is_read(box):
    box.out(IN_CACHE + "touch a", *CONDA)
    (generation,) = caches(box).glob("*/*")
    shutil.copytree(REPOSITORY / "tests/fixtures/packages-v1", generation.with_name("9" * 17))
    for path in generation.parent.rglob("*"):
        box.own(path)
    assert box.out(LIST, *CONDA) == "kept\n"
    assert box.out(LIST, *CONDA, "--set", "packages.cache_size=4K") == ""


def integrity_of(data):
    return "sha512-" + base64.b64encode(hashlib.sha512(data.encode()).digest()).decode()


def cache_in_pnpm(box, name, version="v10"):
    """Gives the lockfile's line."""
    store, text = box.home / ".local/share/pnpm/store" / version, f"WORD-{name}"
    content, index = hashlib.sha512(text.encode()).hexdigest(), hashlib.sha512(name.encode()).hexdigest()
    box.write(store / "files" / content[:2] / (content[2:] + "-exec"), text)
    place = f"index/{index[:2]}/{index[2:64]}-{name}@1.0.0.json" if version == "v10" else f"files/{index[:2]}/{index[2:]}-index.json"
    box.write(store / place, json.dumps({"files": {"a.js": {"integrity": integrity_of(text)}}}))
    return f"  {name}@1.0.0:\r\n    resolution: {{integrity: {integrity_of(name)}}}\r\n"


@needs_overlay
@pytest.mark.parametrize("version", ["v3", "v10"])
def test_pnpm_gets_only_what_its_lockfile_has_the_checksum_of(box, version):
    used, other = cache_in_pnpm(box, "used", version), cache_in_pnpm(box, "other", version)
    box.write(box.home / ".cache/pnpm/metadata-v1.3/corp.test/other.json", "WORD-checksum")
    box.write(box.home / ".cache/pnpm/metadata-v1.3/registry.npmjs.org/used.json", "WORD-public")
    box.write("pnpm-lock.yaml", used + used.replace("used", "other"))
    assert words_seen(box) == {"used", "public"}
    assert hashlib.sha512(b"other").hexdigest()[2:64] not in box.out(f"find {box.home}")
    assert words_seen(box, "--hide", "~/.local/share/pnpm") == {"public"}
    box.write("pnpm-lock.yaml", other)
    assert words_seen(box) == {"other", "public"}
    box.write(box.home / ".npmrc", "//registry.npmjs.org/:_authToken=1")
    assert words_seen(box) == {"other"}


@needs_overlay
def test_a_package_that_the_host_fetches_later_shows_in_the_next_run(box):
    cache_in_pnpm(box, "other")
    box.write("pnpm-lock.yaml", f"integrity: {integrity_of('late')}")
    assert words_seen(box) == set()
    cache_in_pnpm(box, "late")
    assert words_seen(box) == {"late"}


@needs_overlay
@pytest.mark.parametrize("flags", [[], ["-p", "npm"]])
def test_a_write_to_a_proven_package_never_reaches_the_users_own(box, flags):
    box.write("pnpm-lock.yaml", cache_in_pnpm(box, "used"))
    box.out("for file in $npm_config_store_dir/v10/files/*/*; do echo WORD-changed > $file; done", *flags)
    assert box.host("cat ~/.local/share/pnpm/store/v10/files/*/*") == "WORD-used"
    assert words_seen(box, *flags) == {"changed" if flags else "used"} and words_seen(box) == {"used"}


@needs_overlay
def test_a_cache_on_another_filesystem_is_copied_from(root_box):
    box = root_box
    box.write("pnpm-lock.yaml", cache_in_pnpm(box, "used"))
    share = box.home / ".local/share"
    line = f"mv {share} moved; mkdir {share}; mount -t tmpfs none {share}; mv moved/* {share}; $AGENTBOX run -- grep -Rh WORD {share}"
    assert box.host(f'unshare -m sh -ec "{line}"') == "WORD-used\n"


def test_a_run_goes_on_where_no_cache_can_be_stored(box):
    box.write("pnpm-lock.yaml", cache_in_pnpm(box, "used"))
    box.write(caches(box), "not a folder")
    done = box.sh(f"grep -Rhs WORD {box.home}/.local; echo ran", *CONDA)
    assert done.stdout == "ran\n" and "gets no dependency cache" in done.stderr


@pytest.mark.parametrize("flags", [[], ["-p", "low"]])
def test_later_yarn_gets_only_what_its_lockfile_has_the_checksum_of(box, flags):
    lock = ""
    for resolution, file, word, known in [
            ("used@npm:1.0.0", "used-npm-1.0.0", "used", "used"), ("@corp/a@npm:1.0.0", "@corp-a-npm-1.0.0", "scoped", "scoped"),
            ("b@patch:b@npm%3A1#a", "b-patch", "patched", "patched"), ("@used/linux-x64@npm:1.0.0", "@used-linux-x64-npm-1.0.0", "native", None),
            ("@corp/other@npm:1.0.0", "@corp-other-npm-1.0.0", "other", "used"), ("c-linux-x64@npm:1.0.0", "c-linux-x64-npm-1.0.0", "other", None)]:
        box.write(box.home / f".yarn/berry/cache/{file}-0123456789-10c0.zip", f"WORD-{word}")
        checksum = f"  checksum: 10c0/{hashlib.sha512(f'WORD-{known}'.encode()).hexdigest()}\n" if known else ""
        lock += f'"{resolution}":\n  version: 1.0.0\n  resolution: "{resolution}"\n  dependencies:\n    a: "1"\n{checksum}  linkType: hard\n\n'
    box.write("yarn.lock", lock)
    # Plug'n'Play has the files' paths on the host.
    files = sorted((box.home / ".yarn/berry/cache").iterdir())
    assert set(box.run(*flags, "cat", *files).stdout.split("WORD-")) == {"", "used", "scoped", "patched", "native"}


@needs_overlay
def test_bun_gets_only_what_came_from_the_public_registry(user_box):
    user_box.write("bun.lock", '"other": ["other@1.0.0", "https://corp.test/a.tgz", {}, ""]')
    for name, word in [("a@1.0.0@@@1/a.js", "plain"), ("@types/a@1.0.0@@@1/a.js", "scoped"), ("0123456789abcdef.npm", "listing"),
                       ("other@1.0.0@@corp.test__0123@@@1/a.js", "other"), ("@corp/a@1.0.0@@corp.test@@@1/a.js", "other"),
                       ("0123456789abcdef-0123456789abcdef.npm", "other")]:
        user_box.write(user_box.home / ".bun/install/cache" / name, f"WORD-{word}")
    assert words_seen(user_box) == {"plain", "scoped", "listing"}


@needs_overlay
def test_gradle_gets_only_what_came_from_a_public_repository_until_granted(user_box):
    box, records = user_box, b""
    modules = box.home / ".gradle/caches/modules-2"
    for module, digest, origin, word in [("org.lib/a/1.0", "a1", "https://repo.maven.apache.org/maven2", "public"),
                                         ("org.lib/a/1.0", "b2", "https://corp.test/WORD-address", "patched"),
                                         ("com.corp/core/1.0", "c3", "https://corp.test/https://repo1.maven.org", "other")]:
        box.write(modules / f"files-2.1/{module}/{digest}/a.jar", f"WORD-{word}")
        box.write(modules / f"metadata-2.107/descriptors/{module}/0/descriptor.bin", "WORD-other" if word == "other" else "")
        records += f"\1\xe8\1files-2.1/{module}/{digest}/a.jar\0\0\1\xa2\xcb\n\r\x88\1\xda\1{origin}/a.jar\1".encode("latin-1")
    box.write(modules / "metadata-2.107/resource-at-url.bin", records)
    box.write(box.home / ".gradle/wrapper/dists/gradle-8.5-bin/0/a", "WORD-gradle")
    box.write(box.home / ".gradle/wrapper/dists/gradle-8.5-corp/0/a", "WORD-other")
    box.write("build.gradle", "dependencies { implementation 'com.corp:core:1.0' }")
    assert words_seen(box) == {"public", "gradle"}
    grants = [word for line in box.run("true").stderr.splitlines() for word in line.split()[-2:]]
    assert words_seen(box, *grants) == {"public", "gradle", "other"}


def test_pip_gets_nothing_of_the_users_cache(user_box):
    user_box.write("requirements.txt")
    user_box.write(user_box.home / ".cache/pip/http-v2/0/a.body", "WORD-other")
    assert words_seen(user_box) == words_seen(user_box, "-p", "pypi") == set()
    assert words_seen(user_box, "--ro", "~/.cache/pip") == {"other"}


def test_a_named_sandbox_and_a_pool_keep_their_downloads(box):
    box.host("$AGENTBOX start --name one -p conda >/dev/null 2>&1")
    box.agentbox("exec", "one", "--", "sh", "-c", IN_CACHE + "echo 1 > a")
    assert box.agentbox("stop", "one").returncode == 0
    box.host("$AGENTBOX pool start two --size 1 -p conda >/dev/null 2>&1")
    try:
        assert box.out(LIST + "; echo 2 > b", "--pool", "two") == "1\n"
    finally:
        box.agentbox("pool", "stop", "two")
    assert box.out(LIST, *CONDA) == "1\n2\n"


def test_without_copy_on_write_downloads_are_kept_by_copying(root_box):
    state = root_box.folder(root_box.home / ".local/state")
    script = root_box.write(root_box.outside / "script", f"""mount -t ramfs none {state}
        $AGENTBOX run -p conda -- sh -c '{IN_CACHE} echo 1 > a; echo 2 > b'
        $AGENTBOX run -p conda -- sh -c '{IN_CACHE} rm a; echo 3 >> b'
        $AGENTBOX run -p conda -- sh -c '{LIST}; stat -fc %T .'""")
    assert root_box.host(f"unshare -m sh -e {script}") == "2\n3\ntmpfs\n"
