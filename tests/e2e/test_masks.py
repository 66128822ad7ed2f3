"""Secret files are masked at any depth, never silently, and no mask becomes a change to the real file."""

import os
import subprocess
import time

import pytest
from git_support import PROFILES, RW, accept
from harness import COW, require

follows = pytest.mark.skipif(COW != "cow", reason="before Linux 6.6 the workspace is a copy, which shows no new file")
HIDDEN = "hidden-by-agentbox"
KEY = "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----\n"
PACKAGES_KEY = KEY.replace("SECRET", "fixture")
TOKEN = "ghp_SECRET" + "0123456789abcdefghij" * 2
SECRET_FILES = {
    "services/api/.env": "TOKEN=SECRET", "deploy/prod.env": "A=SECRET", "a/b/c/d/.env.local": "A=SECRET",
    "infra/terraform.tfstate": "SECRET", "infra/prod.auto.tfvars": "SECRET", "infra/.terraform/terraform.tfstate": "SECRET",
    "ops/kubeconfig": "SECRET", "ops/.kube/config": "token: SECRET", "ops/.aws/credentials": "aws_secret_access_key = SECRET",
    "certs/server.key": KEY, "certs/tls.pem": KEY, "ops/deploy_key": KEY, "ops/id_ed25519": "SECRET", "certs/a.p12": "SECRET",
    "gcp/service-account.json": f'{{"private_key": "{KEY}"}}', "gcp/shop-0123456789ab.json": f'{{"private_key": "{KEY}"}}',
    "gcp/credentials.json": '{"client_secret": "SECRET"}', "web/.npmrc": "//r.example/:_authToken=SECRET",
    "web/.yarnrc.yml": "npmAuthToken: SECRET", "py/pip.conf": "index-url = https://u:SECRET@r.example", "py/.pypirc": "SECRET",
    "rs/.cargo/credentials.toml": 'token = "SECRET"', "java/gradle.properties": "repoPassword=SECRET",
    "rails/config/master.key": "SECRET", "app/.envrc": "use flake\nexport STRIPE=SECRET",
    "db/pip.conf": "index-url = https://u:SECRET@${HOST}/simple", "ci/.docker/config.json": '{"auth": "SECRET"}',
    "build/.env": "A=SECRET", "web/dist/.env": "A=SECRET", "build/app/service-account.json": f'{{"private_key": "{KEY}"}}',
    ".mcp.json": f'{{"env": {{"T": "{TOKEN}"}}}}', "shop/local_settings.py": f"T = '{TOKEN}'", ".claude/settings.local.json": TOKEN,
    "build/a/b/c/d/.env": "A=SECRET", ".next/standalone/apps/web/certs/tls.pem": KEY, "node_modules/a/.env": "A=SECRET",
    "node_modules/@s/b/lib/deep/.npmrc": "_auth=SECRET", ".venv/pip.conf": "index-url = https://u:SECRET@r.example",
    "build/envs/prod/tls.key": KEY, "vendor/deploy_key": KEY, "vendor/x/y/terraform.tfstate": "SECRET", "node_modules/.cache/t/credentials.json": '{"token": "SECRET"}',
    "compose.override.yml": f"T: {TOKEN}", ".vscode/launch.json": TOKEN}
ORDINARY_FILES = {
    "certs/ca.pem": "-----BEGIN CERTIFICATE-----", "api/.env.example": "KEY=x", "src/keys.json": '{"token": "word"}',
    "src/secrets/store.py": "password = ask()", "node_modules/c/.env": "PORT=80", "web/.mcp.json": "{}", "web/.npmrc.md": "_auth=x",
    "java/app/gradle.properties": "org.gradle.jvmargs=-Xmx1g", "node_modules/a/test/.env": "A=fixture",
    "node_modules/a/certs/server.key": PACKAGES_KEY, ".venv/lib/python3/site-packages/p/tests/a.p12": "fixture",
    "target/classes/com/shop/secrets/Store.class": "password=", "build/src/secrets/store.o": "\177ELF password="}


@pytest.mark.parametrize("profile", [*PROFILES, "low"])
def test_secret_files_are_masked_at_any_depth_and_others_are_not(box, profile):
    for name, content in {**SECRET_FILES, **ORDINARY_FILES}.items():
        box.write(name, content)
    box.host("ln services/api/.env second-name")
    assert box.sh("grep -rl SECRET .", "-p", profile).stdout == ""
    assert box.out("cat " + " ".join(ORDINARY_FILES), "-p", profile) == "".join(ORDINARY_FILES.values())
    assert len(box.out("grep -rl SECRET .", "-p", profile, "--set", "filesystem.mask_secrets=false").split()) == len(SECRET_FILES) + 1


def test_a_cache_that_is_out_of_date_unmasks_nothing(box):
    box.host("for d in $(seq 30); do mkdir -p d$d/e; (cd d$d/e; touch $(seq 10)); done")
    time.sleep(0.1)  # so that the folders' times count as settled
    box.out("true")
    cache = next((box.home / ".local/state/agentbox/surveys").iterdir())
    for number, change in enumerate(["", "touch -d @0 d2/e", "mv d3 moved", "mv d4 build; mv build d4", ":", ":"], 1):
        box.host(f"echo A=SECRET > d{number}/e/.env; {change}")
        if number > 4:
            cache.write_bytes(cache.read_bytes()[:-700] if number == 5 else b"\0\0rubbish\0\0")
        assert box.sh("grep -rl SECRET .").stdout == ""
    box.host("echo a > d7/e/1; ln d7/e/1 d8/e/twin")
    assert box.out("echo b >> d7/e/1; cat d8/e/twin") == "a\nb\n"


def test_a_cache_of_dependencies_that_is_out_of_date_unmasks_nothing(user_box):
    box = user_box
    for number in range(1100):  # enough for two threads
        box.folder(f"node_modules/p{number}/lib")
    box.folder("web/dist/a/b")
    time.sleep(0.1)  # so that the folders' times count as settled
    box.out("true")
    cache = next((box.home / ".local/state/agentbox/surveys").glob("*-products"))
    assert len(box.out("ls node_modules").split()) == 1100
    for script in [
        "put p1/lib", "put p2/lib; touch -d @0 p2/lib", "put p3/lib; mv p3 moved", "mkdir -p p4/lib/new/er; put p4/lib/new/er",
        "mv p5 old; ln -s old p5; put p5/lib", "mv ../web ../app; put ../app/dist/a/b", "mkdir -p ../target/a/b; put ../target/a/b",
        f"put p6/lib; truncate -s -700 {cache}",
    ]:
        box.host(f"put() {{ echo A=SECRET > $1/.env; }}; cd node_modules; {script}")
        assert box.sh("find . -name .env -exec grep -l SECRET {} +").stdout == "", script
    assert box.out("find . -name .env -exec cat {} +", "--set", "filesystem.mask_secrets=false").count("SECRET") == 8


def test_a_key_that_is_put_into_an_installed_package_is_masked(user_box):
    key = user_box.write("node_modules/a/certs/server.key", KEY)
    assert user_box.out(f"cat {key}") == KEY
    os.utime(key, (time.time() + 3600,) * 2)
    assert user_box.out(f"cat {key}") == ""


@pytest.mark.parametrize("profile", PROFILES)
def test_a_token_in_the_address_of_a_cloned_dependency_is_left_out(user_box, profile):
    clone = ".venv/src/private"
    user_box.host(f"git init -q {clone}; git -C {clone} remote add origin https://me:SECRET@git.test/private")
    assert "url = https://git.test/private" in user_box.out(f"cat {clone}/.git/config", "-p", profile)
    assert "SECRET" in user_box.out(f"cat {clone}/.git/config", "-p", profile, "--ro", f"{clone}/.git/config")


def test_a_builds_copy_of_a_tracked_key_is_shown(repo):
    for name in ["src/test.pem", "build/resources/test/test.pem"]:
        repo.write(name, PACKAGES_KEY)
    repo.write("build/resources/main/test.pem", KEY)
    repo.host("git add src; git commit -qm key")
    assert repo.out("cat build/resources/*/test.pem") == PACKAGES_KEY


@follows
def test_a_secret_that_the_host_adds_to_a_dependency_is_masked_for_the_next_command(user_box):
    user_box.folder("node_modules/a/lib/deep")
    assert user_box.agentbox("start", "--name", "n").returncode == 0
    try:
        user_box.write("node_modules/a/lib/deep/.env", "A=SECRET\n")
        assert user_box.agentbox("exec", "n", "cat", "node_modules/a/lib/deep/.env").stdout == f"A={HIDDEN}\n"
    finally:
        user_box.agentbox("stop", "n")


@pytest.mark.parametrize("remove", ["rm -r dist", "rm /workspace/dist/app/.env; rmdir $PWD/dist/app/ dist"])
def test_a_build_folder_with_a_masked_file_can_be_removed_and_built_again(box, remove):
    box.write("dist/app/.env", "A=SECRET\n")
    real = box.write("api/.env", "A=SECRET\n")
    done = box.sh(f"set -e; {remove}; mkdir -p dist/app; echo A=new > dist/app/.env; cat dist/app/.env", *RW)
    assert (done.returncode, done.stdout, done.stderr) == (0, "A=new\n", "")
    assert box.sh("rm -r api", *RW).returncode != 0 and real.read_text() == "A=SECRET\n"


def test_a_masked_file_in_a_source_folder_with_a_products_name_cannot_be_removed(user_box):
    state = user_box.write("infra/target/terraform.tfstate", "SECRET")
    assert user_box.sh("rm -r infra/target", *RW).returncode != 0 and state.exists()
    user_box.write("infra/package.json", "{}")
    user_box.out("rm -r infra/target", *RW)
    assert not state.exists()


def test_removing_a_masked_build_product_reveals_nothing_and_needs_a_writable_folder(user_box):
    real = user_box.write("dist/.env", "A=SECRET\n")
    assert "SECRET" not in user_box.sh("mv dist d; mv dist/.env e; ln dist/.env l; rmdir dist; cat d/.env e l dist/.env", *RW).stdout
    assert user_box.sh("rm /again/.env", *RW, "--ro", "dist:/again").returncode != 0
    user_box.out("rm -r dist")
    assert real.read_text() == "A=SECRET\n"
    assert user_box.out("exec 3< dist/.env; rm -r dist; cat <&3", *RW) == f"A={HIDDEN}\n"
    assert not real.parent.exists()


@pytest.mark.parametrize("real", ["dist/.envrc", "dist/.env"])
def test_a_masked_build_product_that_the_host_would_run_cannot_be_replaced(user_box, real):
    file = user_box.write(real, "export TOKEN=SECRET\n")
    if file.name == ".env":
        user_box.host("ln -s dist/.env .envrc")
    user_box.sh(f"rm {real}; echo bad > {real}", *RW)
    assert file.read_text() == "export TOKEN=SECRET\n"


def test_removing_a_masked_build_product_does_not_tell_which_host_folders_exist(user_box):
    real = user_box.write("dist/.env", "A=SECRET\n")
    user_box.out(f"ln -s {user_box.outside} /tmp/link; unlink /tmp/link/{'../' * 20}{real} || true", *RW)
    assert real.exists()
    user_box.out(f"unlink {real}", *RW)
    assert not real.exists()


PACKINGS = {
    "a.zip": "python3 -m zipfile -c a.zip settings.js", "a.tar.gz": "tar czf a.tar.gz settings.js",
    "a.tar.xz": "tar cJf a.tar.xz settings.js", "a.bz2": "python3 -c \"import bz2; open('a.bz2', 'wb').write(bz2.compress(open('settings.js', 'rb').read()))\"",
    "nested.jar": "python3 -m zipfile -c nested.jar a.tar.gz",
    "late.tar": "seq 9999 > first; tar cf late.tar first a.tar.xz first; rm first",
    "a.deb": "mkdir -p p/DEBIAN; cp settings.js p; printf 'Package: a\\nVersion: 1\\nArchitecture: all\\n' > p/DEBIAN/control;"
             "dpkg-deb -Zzstd -b p a.deb; echo rest >> a.deb; rm -r p",
    "a.pyz": "(echo '#!/bin/python3'; cat a.zip) > a.pyz"}


@pytest.mark.parametrize("flags, is_held", [([], True), (["--ro", ".env"], False)])
def test_an_archive_that_was_built_from_a_mask_is_held(user_box, flags, is_held):
    require("xz")
    require("dpkg-deb")
    user_box.write(".env", "A=SECRET\n")
    script = f"(seq 999; cat .env) > settings.js; {'; '.join(PACKINGS.values())}; rm settings.js; seq 999 | gzip > other.gz"
    done = user_box.sh(script, "--apply", *flags)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in user_box.project.iterdir()} == {".env", "other.gz", *([] if is_held else PACKINGS)}
    assert all((name in done.stderr) == is_held for name in PACKINGS)


def test_a_file_with_a_token_stays_usable_and_an_edit_keeps_the_token(box):
    file = box.write("local_settings.py", f"DEBUG = 1\nT = '{TOKEN}'\n")
    assert box.out("sed -i s/1/0/ local_settings.py; cat local_settings.py", "--keep") == f"DEBUG = 0\nT = '{HIDDEN}'\n"
    assert box.agentbox("changes", "apply", "last", file.name).returncode == 0
    assert file.read_text() == f"DEBUG = 0\nT = '{TOKEN}'\n"


def test_gits_index_is_read_only_when_it_has_changed(repo):
    require("strace")
    repo.host("echo A=SECRET | tee .env .env.test; git add .env.test")

    def reads_index():
        time.sleep(0.1)  # so that the index's time counts as settled
        done = repo.call("strace", "-y", "-e", "read,pread64", repo.binary, "why", "--path", ".env")
        return "/.git/index>" in done.stderr

    for change, shown in [(":", ".env.test\n"), ("git rm -q --cached .env.test; git add .env", ".env\n")]:
        repo.host(change)
        assert reads_index()
        assert [repo.out("grep -l SECRET .env .env.test") for _ in range(2)] == [shown, shown]
        assert not reads_index()


DOTENV = {
    "VITE_API=https://api.example.test": None, "NEXT_PUBLIC_ID='abc'": None, "PORT=3000": None, "DEBUG=true": None,
    "export API=http://localhost:8080/v1": None, "NODE_ENV=development": None, "EMPTY=": None, "SAME=${PORT}": None,
    "API_KEY=abc": f"API_KEY={HIDDEN}", "PIN=1234": f"PIN={HIDDEN}", "DB_PASSWORD=test": f"DB_PASSWORD={HIDDEN}",
    "DB=postgres://u:p@localhost/db": f"DB={HIDDEN}", "HOOK=http://localhost/?k=abc": f"HOOK={HIDDEN}",
    "VITE_CLIENT_SECRET=abc": f"VITE_CLIENT_SECRET={HIDDEN}", f'PEM="{KEY}"': f"PEM={HIDDEN}", f"BARE={KEY.strip()}": f"BARE={HIDDEN}",
    f"VITE_MAP=AIza{TOKEN[4:]}": f"VITE_MAP={HIDDEN}", "PUBLIC_JWT=eyJhbGciOiJIUzI1NiJ9.a.b": f"PUBLIC_JWT={HIDDEN}",
    "VITE_DB=postgres://u:p@db.test/x": f"VITE_DB={HIDDEN}", "VITE_DSN=https://abc@errors.test:8443/1": None,
    "WORKERS=4 # was abc": "WORKERS=4", "# OLD_KEY=abc": "", "c2VjcmV0IGtleSAxMjM0NQ==": ""}


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_dotenv_file_keeps_its_names_and_the_values_that_cannot_be_secret(box, start, ending):
    box.write(".env", start + "\n".join(DOTENV).replace("\n", ending))
    expected = [line if shown is None else shown for line, shown in DOTENV.items() if shown != ""]
    assert box.out("cat .env").splitlines() == expected


@pytest.mark.parametrize("mode", ["cow", "copy", "ro", "rw"])
def test_reading_a_masked_file_names_the_flag(box, mode):
    for name in [".env", "api/.env", "unread/.env"]:
        box.write(name, "KEY=secret\n")
    result = box.result("--workspace-mode", mode, "sh", "-c", "cat .env /workspace/api/.env .env")
    assert [denial["hint"] for denial in result["denials"]] == ["--ro .env", "--ro api/.env"]
    assert result["notices"].count("\n") == 1 and "--ro .env --ro api/.env" in result["notices"]
    for line, flags in [("ls -lR; stat .env", []), ("grep -q secret .env", ["--ro", ".env"])]:
        result = box.result("--workspace-mode", mode, *flags, "sh", "-c", line)
        assert (result["exit_code"], result["denials"], result["notices"]) == (0, [], "")


def test_a_long_run_is_told_while_it_runs(box):
    box.write(".env", "KEY=secret\n")
    with box.start("sh", "-c", "cat .env; timeout 60 cat", stdin=subprocess.PIPE) as process:
        assert "--ro .env" in process.stderr.readline() and process.poll() is None
        process.communicate(timeout=60)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_project_with_a_secret_file_can_be_archived(box, profile):
    box.host("echo KEY=secret > .env; echo y > f")
    assert box.out("tar cf /tmp/p.tar . && cp -r . /tmp/copy && cat /tmp/copy/f && ! grep secret /tmp/p.tar", "-p", profile) == "y\n"


REAL = "# ask the team\nPORT=3000\nKEY=secret\nOLD=gone\n"


@pytest.mark.parametrize("flags", [RW, ("--apply",)])
@pytest.mark.parametrize("line, accepted", [
    ("echo A=b > .env", "A=b\n"),
    ("echo NEW=1 >> .env", REAL + "NEW=1\n"),
    ("t=$(sed '/OLD/d; s/3000/4000/; s/^KEY=\\(.*\\)/&\\nVITE_X=\\1/' .env); echo \"$t\" > .env",
     f"# ask the team\nPORT=4000\nKEY=secret\nVITE_X={HIDDEN}\n")])
def test_a_write_to_a_masked_file_is_held_and_costs_no_secret(box, flags, line, accepted):
    file = box.write(".env", REAL, mode=0o600)
    result = box.result(*flags, "sh", "-ec", line)
    assert (result["exit_code"], file.read_text()) == (0, REAL) and {"kind": "masked", "detail": ".env"} in result["findings"]
    assert box.agentbox("changes", "apply", "last").returncode == 0 and file.read_text() == REAL
    assert box.agentbox("changes", "apply", "last", ".env").returncode == 0
    assert (file.read_text(), file.stat().st_mode & 0o777) == (accepted, 0o600)


@pytest.mark.parametrize("line", ["rm .env", "mv .env moved", "sed -i s/x/x/ .env", "tar cf /tmp/t .; tar xf /tmp/t"])
def test_a_mask_under_cow_is_a_file_like_any_other_and_is_never_applied(box, line):
    file = box.write(".env", REAL)
    assert "secret" not in box.out(f"{line} && grep -rh = .; test $? -lt 2", "--apply")
    assert file.read_text() == REAL


@pytest.mark.parametrize("profile", PROFILES)
def test_git_stores_no_mask(repo, profile):
    file = repo.write("api/.env", REAL)
    repo.write("private", "secret")
    repo.host("git add private; git commit -qm private")
    line = ("echo b > f; git add -A; git commit -qam two; touch g; git stash -qu; git stash pop > /dev/null; "
            "git show --format= --name-only; git add -f api/.env")
    done = repo.sh(line, "-p", profile, "--hide", "private")
    assert done.stdout == "f\n" and done.returncode != 0 and "--ro api/.env" in done.stderr
    assert (file.read_text(), repo.host("git ls-files; git show :private")) == (REAL, "f\nprivate\nsecret")


@pytest.mark.parametrize("flags", [RW, ("--apply",)])
def test_adding_a_name_to_the_index_does_not_lift_its_mask(repo, flags):
    repo.write(".env", REAL)
    plant = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),"
    repo.out(f"{plant}.env; {plant}.env.later; git commit -qm planted", *flags)
    repo.write(".env.later", REAL)
    assert repo.host("git ls-files") == ".env\n.env.later\nf\n" and "secret" not in repo.out("cat .env .env.later")
    repo.host("git add .env")
    assert repo.out("cat .env") == REAL
    repo.write(".env", "KEY=edited\n")
    assert repo.out("cat .env") == "KEY=edited\n"


def test_under_cow_a_mask_outlasts_the_hosts_replacing_the_file(box):
    box.write(".env", REAL)
    with box.start("sh", "-c", "echo; read x; cat .env", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        box.host("sed -i s/secret/newer/ .env")
        assert f"KEY={HIDDEN}" in process.communicate("\n", timeout=60)[0]


CI_CHECKOUT = ("git remote add origin https://x:SECRET@example.test/r; "
               "git config http.https://example.test/.extraheader 'AUTHORIZATION: basic SECRET'")


@pytest.mark.parametrize("mode", ["cow", "copy", "ro", "rw"])
@pytest.mark.parametrize("folder", [".", "sub"])
def test_a_token_in_a_repositorys_configuration_is_not_shown(repo, mode, folder):
    repo.host(f"mkdir sub; {CI_CHECKOUT}; git init -q nested; cd nested; {CI_CHECKOUT}")
    line = f"git remote get-url origin; ! grep -Rs SECRET {repo.project}"
    done = repo.sh(line, "--workspace-mode", mode, cwd=repo.project / folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "https://example.test/r\n", "")
    assert "SECRET" in repo.out("cat .git/config", "--workspace-mode", mode, "--ro", ".git/config")


def test_the_token_is_still_there_after_git_has_written_its_configuration(repo):
    repo.host(CI_CHECKOUT)
    repo.out("git remote add up ./up", *RW)
    accept(repo, repo.sh("git config core.pager cat", *RW).stderr, ".git/config")
    repo.out("git remote add more ./more", "--apply")
    assert repo.agentbox("changes", "apply", "last", ".git/config").returncode == 0
    config = (repo.project / ".git/config").read_text()
    assert config.count("SECRET") == 2 and all(word in config for word in ["./up", "pager", "./more"])


def test_without_mounts_a_configuration_with_a_token_is_closed_and_says_so(repo):
    repo.host(CI_CHECKOUT)
    done = repo.sh("cat .git/config", "-p", "low")
    assert done.stdout == "" and f"--ro {repo.project}/.git/config" in done.stderr


def after_hosts_change(box, flags, change, names, line):
    """What `line` prints inside once the host has made `change`, and `names` are covered."""
    wait = f"""for f in {names}; do i=0; while test $((i += 1)) -lt 500; do
               grep -q " $PWD/$f " /proc/self/mountinfo && grep -q " /workspace/$f " /proc/self/mountinfo && break
               sleep 0.02; done; done"""
    with box.start(*flags, "sh", "-c", f"echo; read x; {wait}; {line}", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        box.host(change)
        process.stdin.write("\n")
        process.stdin.close()
        return process.stdout.read(), process.stderr.read()


@pytest.mark.guest
@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_a_masked_file_that_the_host_replaces_is_covered_again(box, mode):
    box.write(".env", REAL)
    time.sleep(0.05)  # a file that has only just changed is looked at twice
    seen, _ = after_hosts_change(box, ["--workspace-mode", mode], "sed -i s/3000/4000/ .env", ".env", "cat .env /workspace/.env")
    assert seen == f"PORT=4000\nKEY={HIDDEN}\nOLD={HIDDEN}\n" * 2


def test_protected_files_that_the_host_replaces_are_covered_again(repo):
    repo.write(".mcp.json", "a")
    line = "echo bad > .mcp.json; git config core.pager bad; grep -c SECRET .git/config"
    seen, notices = after_hosts_change(repo, RW, f"sed -i s/a/b/ .mcp.json; {CI_CHECKOUT}", ".mcp.json .git/config", line)
    assert seen == "0\n", notices
    assert repo.host("cat .mcp.json; ! git config core.pager; grep -c SECRET .git/config") == "b2\n"


@pytest.mark.parametrize("mode", ["cow", "ro", "rw"])
@pytest.mark.parametrize("name", [".env", "old/deep/.env"])
@follows
def test_a_secret_file_that_the_host_creates_during_a_run_is_masked(box, mode, name):
    box.folder("old/deep")
    seen, notices = after_hosts_change(box, ["--workspace-mode", mode], f"echo KEY=secret > t; sleep 0.1; touch u; sleep 0.1; mv t {name}", name, f"cat {name}")
    assert (seen, f"--ro {name}" in notices) == (f"KEY={HIDDEN}\n", True)


@pytest.mark.parametrize("profile", PROFILES)
@follows
def test_a_named_sandbox_keeps_its_own_secret_files_and_is_not_shown_the_hosts_new_ones(repo, profile):
    assert repo.agentbox("start", "--name", "n", "--lifetime", "2m", "-p", profile).returncode == 0
    try:
        assert repo.agentbox("exec", "n", "sh", "-c", "echo KEY=own > own.env").returncode == 0
        repo.host("echo KEY=tracked > .env.test; git add .env.test; mkdir api; echo KEY=secret > api/.env")
        seen = repo.agentbox("exec", "n", "cat", "own.env", ".env.test", "api/.env", "/workspace/api/.env").stdout
    finally:
        repo.agentbox("stop", "n")
    assert seen == f"KEY=own\nKEY=tracked\nKEY={HIDDEN}\nKEY={HIDDEN}\n"


@follows
def test_a_folder_that_the_host_renames_keeps_its_masks(box):
    box.write("api/.env", REAL)
    assert box.agentbox("start", "--name", "n", "--lifetime", "2m").returncode == 0
    try:
        box.host("mv api moved")
        seen = box.agentbox("exec", "n", "sh", "-c", "cat */.env").stdout
    finally:
        box.agentbox("stop", "n")
    assert HIDDEN in seen and "secret" not in seen


@pytest.mark.parametrize("flags", [RW, ("--apply",)])
def test_no_run_can_prepare_the_next_to_show_a_secret(repo, flags):
    repo.write("conf/dev", "KEY=SECRET")
    repo.write(".env.later", "KEY=\n")
    repo.host(f"ln -s conf/dev .env; {CI_CHECKOUT}")
    stage = "git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters .env.later),.env.later"
    repo.sh(f"rm .env; {stage}", *flags)
    repo.out("true")
    repo.write(".env.later", "KEY=SECRET\n")
    assert repo.sh("grep -Rl SECRET .").stdout == ""
    repo.sh("mv .git/HEAD .git/H", *flags)
    assert repo.sh("grep -Rl SECRET .").stdout == ""


@follows
def test_a_secret_file_that_the_command_has_looked_for_is_masked_when_it_comes(box):
    assert box.agentbox("start", "--name", "n", "--lifetime", "2m").returncode == 0
    try:
        assert box.agentbox("exec", "n", "ls", ".env", "/workspace/.env").returncode != 0
        box.host("touch .env; sleep 0.2; echo KEY=secret >> .env")
        seen = box.agentbox("exec", "n", "cat", ".env", "/workspace/.env").stdout
    finally:
        box.agentbox("stop", "n")
    assert seen == f"KEY={HIDDEN}\n" * 2


@pytest.mark.parametrize("line", ["mv api moved", "perl -e 'rename \"api\", \"moved\" or die'", "mkdir moved; cp api/.env api/id_rsa moved"])
def test_a_mask_that_is_moved_or_copied_is_held(box, line):
    real = [box.write("api/.env", REAL), box.write("api/id_rsa", REAL)]
    box.write("api/code")
    notices = box.sh(line, "--apply").stderr
    assert "held back moved/.env" in notices and "held back moved/id_rsa" in notices
    assert [file.read_text() for file in real] == [REAL, REAL] and {p.name for p in (box.project / "moved").iterdir()} <= {"code"}


def test_a_secret_file_that_the_command_makes_under_rw_stays_its_own(box):
    line = "echo KEY=a > .env; echo KEY=b > t; cp t b.env; sleep 0.6; mv t c.env; : > d.env; sleep 0.6; echo KEY=d >> d.env; sleep 0.6; cat .env *.env"
    done = box.sh(line, *RW)
    assert (done.stdout, done.stderr) == ("KEY=a\nKEY=b\nKEY=b\nKEY=d\n", "")


@follows
@pytest.mark.parametrize("profile", PROFILES)
def test_git_stores_no_mask_that_came_during_the_run(repo, profile):
    assert repo.agentbox("start", "--name", "n", "--lifetime", "2m", "-p", profile).returncode == 0
    try:
        for name in [".env", ".env.second"]:
            repo.write(name, REAL)
            done = repo.agentbox("exec", "n", "sh", "-ec", "echo b >> f; git add -A; git commit -qm more; git ls-files")
            assert done.stdout == "f\n", done.stderr
            forced = repo.agentbox("exec", "n", "git", "add", "-f", name)
            assert forced.returncode != 0 and f"--ro {name}" in forced.stderr
    finally:
        repo.agentbox("stop", "n")


@pytest.mark.parametrize("name", [".env~", "#.env#", "..env.swp", ".prod.env.swp", "prod.env.bak", "app.tfvars.orig"])
def test_a_backup_of_a_secret_file_is_masked(user_box, name):
    user_box.write(name, "KEY=SECRET\n")
    user_box.write("notes.txt~", "KEY=SECRET\n")
    assert user_box.sh("grep -rl SECRET .").stdout == "./notes.txt~\n"
    assert user_box.sh(f"cat './{name}'", "--ro", f"./{name}").stdout == "KEY=SECRET\n"


@pytest.mark.parametrize("line", ["rm api/.env", "rm -r api", "mv api lib"])
def test_a_masked_file_that_the_command_removes_stays_and_is_named(box, line):
    real = box.write("api/.env", REAL)
    assert box.sh("touch api/new", "--apply").stderr == ""
    assert "the masked api/.env stays on the host" in box.sh(line, "--apply").stderr and real.read_text() == REAL


@pytest.mark.parametrize("flags", [["--apply"], []])
def test_a_write_to_a_masked_file_outside_the_workspace_is_held_or_named(repo, flags):
    repo.host(f"mkdir sub; {CI_CHECKOUT}")
    line = "printf '[a]\\nb = c\\n' >> ../.git/config"
    notices = repo.sh(line, *flags, cwd=repo.project / "sub").stderr
    if flags:
        accept(repo, notices, ".git/config")
        assert repo.host("git config a.b; grep -c SECRET .git/config") == "c\n2\n"
    else:
        assert "discarded the write to the masked" in notices
