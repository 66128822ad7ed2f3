"""Dependency caches: there, copy-on-write, and without what is private."""

import base64
import hashlib
import io
import json
import re
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import COW, require

both_levels = pytest.mark.parametrize("profile", ["high", "medium"])
needs_overlay = pytest.mark.skipif(COW != "cow", reason="before Linux 6.6 a cache cannot be written to")
OFF = ["--set", "filesystem.caches=false"]
TOOLCHAIN = "golang.org/toolchain@v0.0.1-go1.99.0.linux-amd64"
BROWSER = ".cache/ms-playwright/chromium-1000/chrome-linux/chrome"


def download_browser(box, place=BROWSER):
    box.write("package.json", '{"devDependencies": {"@playwright/test": "1"}}')
    return box.write(box.home / place, "#!/bin/sh\necho browser\n", mode=0o755)


def secrets_seen(box, *flags, **options):
    """The files, outside the project, in which the command finds the word."""
    return box.out(f"grep -Rls --exclude-dir=project SECRET {box.home} ~; true", *flags, **options)


@both_levels
def test_a_browser_that_the_test_runner_downloaded_runs(box, profile):
    download_browser(box)
    box.write(box.home / ".cache/ms-playwright/mcp-chrome-profile/Cookies", "SECRET")
    assert box.out(f"~/{BROWSER}", "-p", profile) == "browser\n"
    assert secrets_seen(box, "-p", profile) == ""
    assert box.sh(f"~/{BROWSER}", "-p", profile, *OFF).returncode == 127


@needs_overlay
@pytest.mark.parametrize("flags", [[], ["-p", "medium"], ["--home", "kept"], ["--isolation", "gvisor"]])
def test_a_cache_takes_writes_that_never_reach_the_host(box, flags):
    if "gvisor" in flags:
        require("runsc")
    browser = download_browser(box)
    before = browser.read_text()
    for _ in range(2):
        line = f"~/{BROWSER}; echo 'echo poisoned' > ~/{BROWSER}; mkdir ~/.cache/ms-playwright/new; sh {browser}"
        assert box.out(line, *flags) == "browser\npoisoned\n"
    assert browser.read_text() == before and not (browser.parents[2] / "new").exists()


def test_a_lasting_home_works_on_once_a_cache_is_gone(box):
    download_browser(box)
    assert box.out(f"~/{BROWSER}", "--home", "kept") == "browser\n"
    assert box.out("mkdir -p ~/.cache/ms-playwright/new; ls ~/.cache/ms-playwright/", "--home", "kept", *OFF) == "new\n"


PLACES = [
    ("Cargo.toml", ".cargo/registry"), ("pom.xml", ".m2/repository"),
    ("build.gradle.kts", ".gradle/caches/modules-2"), ("gradlew", ".gradle/wrapper/dists"), ("package.json", ".npm/_cacache"),
    ("package.json", ".cache/node/corepack"), ("package.json", ".cache/puppeteer"), ("package.json", ".cache/Cypress"),
    ("yarn.lock", ".cache/yarn"),
    ("bun.lockb", ".bun/install/cache"), ("deno.json", ".cache/deno/npm/registry.npmjs.test"),
    ("uv.lock", ".cache/uv"), ("poetry.lock", ".cache/pypoetry"), (".pre-commit-config.yaml", ".cache/pre-commit")]


@needs_overlay
@pytest.mark.parametrize("marker, place", PLACES)
def test_a_cache_is_shown_only_to_a_project_that_uses_it(user_box, marker, place):
    user_box.write(user_box.home / place / "entry", "x")
    line = f"cat ~/{place}/entry {user_box.home}/{place}/entry; true"
    assert user_box.out(line) == ""
    user_box.write(f"backend/{marker}")
    assert user_box.out(line) == "xx"


@needs_overlay
@pytest.mark.parametrize("flags", [[], ["--home", "kept"], ["--isolation", "gvisor"]])
def test_no_credential_file_comes_with_a_cache(box, flags):
    if "gvisor" in flags:
        require("runsc")
    for marker, place in PLACES:
        box.write(marker)
        box.write(box.home / place / "entry", "x")
    box.write("go.mod", "go 1.19")
    for name in [".cargo/credentials.toml", ".cargo/config.toml", ".m2/settings.xml", ".m2/settings-security.xml", ".npmrc",
                 ".gradle/gradle.properties", ".npm/_logs/debug.log", ".config/pypoetry/auth.toml", ".cache/pre-commit/patch1",
                 ".cache/pypoetry/virtualenvs/other-12345678-py3.11/module.py", ".cache/pip/wheels/other.whl",
                 "go/pkg/mod/cache/vcs/1/config", "go/src/other/main.go", ".cargo/git/db/other-1/config"]:
        box.write(box.home / name, "SECRET")
    assert secrets_seen(box, *flags) == ""
    assert box.out("cat " + " ".join(f"~/{place}/entry" for _, place in PLACES), *flags) == "x" * len(PLACES)
    assert "settings.xml" in secrets_seen(box, *flags, "--ro", "~/.m2/settings.xml")


@needs_overlay
@pytest.mark.parametrize("marker, variable, below, inside", [
    ("go.mod", "GOMODCACHE", TOOLCHAIN, f"$GOMODCACHE/{TOOLCHAIN}"), ("go.mod", "GOPATH", f"pkg/mod/{TOOLCHAIN}", f"$GOMODCACHE/{TOOLCHAIN}"),
    ("Cargo.toml", "CARGO_HOME", "registry", "$CARGO_HOME/registry"), ("uv.lock", "XDG_CACHE_HOME", "uv", "~/.cache/uv")])
def test_a_cache_that_the_user_has_moved_is_followed(box, marker, variable, below, inside):
    box.write(marker, "go 1.99.0\n")
    box.write(box.outside / below / "entry", "x")
    assert box.out(f"cat {inside}/entry", env={variable: str(box.outside)}) == "x"


@needs_overlay
def test_pnpm_keeps_the_store_that_it_chose_but_a_project_cannot_name_one(box):
    box.write("pnpm-lock.yaml", f"integrity: {integrity_of(bytes(64))}")
    index = f"v3/files/00/{'0' * 126}-index.json"
    other = box.write(box.home / "other/.pnpm-store" / index, "SECRET")
    box.write("node_modules/.modules.yaml", f"storeDir: {other.parents[2]}\n")
    box.write(".npmrc", f"store-dir={other.parents[3]}\n")
    assert secrets_seen(box) == ""
    box.write(box.top / ".pnpm-store" / index, "x")
    assert box.out(f"cat $npm_config_store_dir/{index}") == "x"
    box.write(box.outside / "store" / index, "moved")
    assert box.out(f"cat $npm_config_store_dir/{index}", env={"PNPM_HOME": str(box.outside)}) == "moved"


@needs_overlay
def test_neither_a_variable_nor_a_symlink_makes_a_cache_of_the_wrong_folder(box):
    box.write("uv.lock")
    notes = box.write(box.home / "documents/notes", "SECRET")
    box.host(f"ln -s {notes.parent} cache")
    for folder in [box.home, box.project / "cache"]:
        assert secrets_seen(box, env={"UV_CACHE_DIR": str(folder)}) == ""
    box.write("dotfiles/env", f"cache-dir = \"{notes.parent}\"")
    assert secrets_seen(box, env={"UV_CONFIG_FILE": str(box.project / "dotfiles/env")}) == ""
    assert "notes" in secrets_seen(box, env={"UV_CACHE_DIR": str(notes.parent)})


def test_a_grant_of_a_cache_decides_how_it_is_shown(box):
    browser = download_browser(box)
    box.out(f"echo changed > ~/{BROWSER}", "--rw", "~/.cache")
    assert browser.read_text() == "changed\n"


def test_without_mounts_a_cache_is_read_only(box):
    download_browser(box)
    assert box.out(f"~/{BROWSER}; ! touch ~/{BROWSER}.new", "-p", "low") == "browser\n"


def test_a_cache_with_a_mount_in_it_is_read_only_and_costs_the_workspace_nothing(root_box):
    browser = download_browser(root_box)
    inner = root_box.folder(browser.parents[1] / "mounted")
    line = f"mount -t tmpfs none {inner}; $AGENTBOX run --json -- sh -c '{browser}; ! touch {browser}'"
    result = json.loads(root_box.host(f'unshare -m sh -ec "{line}"'))
    assert (result["exit_code"], result["stdout"], result["workspace_mode"]) == (0, "browser\n", COW)
    assert not any(entry.startswith("root:") for entry in result["degraded"])


def test_another_users_cache_is_read_only(user_box):
    browser = download_browser(user_box)
    try:
        shutil.chown(browser.parents[2], 0, 0)
    except PermissionError:
        pytest.skip("the tests were not started as root")
    result = user_box.result(browser)
    assert (result["stdout"], result["workspace_mode"]) == ("browser\n", COW)


def fetch_go_modules(box, *modules):
    """From a proxy in a folder, so that the cache is what Go makes of it."""
    for module in modules:
        stored = "".join(f"!{c.lower()}" if c.isupper() else c for c in module)
        folder = box.folder(box.outside / stored / "@v")
        box.write(folder / "v1.0.0.mod", f"module {module}\n")
        box.write(folder / "v1.0.0.info", '{"Version": "v1.0.0"}')
        with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as archive:
            archive.writestr(f"{module}@v1.0.0/go.mod", f"module {module}\n")
            archive.writestr(f"{module}@v1.0.0/a.go", f'package a\nconst Word = "{modules_word(module)}"\n')
    box.write("go.mod", "module example.test/main\ngo 1.19\n")
    box.host(f"go get {' '.join(m + '@v1.0.0' for m in modules)}", env={"GOPROXY": f"file://{box.outside}", "GOSUMDB": "off"})


def modules_word(module):
    return "SECRET" if module.endswith("other") else "open"


@pytest.mark.parametrize("flags", [[], ["-p", "low"]])
def test_go_gets_only_the_modules_whose_checksum_it_knows(box, flags):
    require("go")
    fetch_go_modules(box, "public.test/a", "corp.test/Team/used", "corp.test/Team/other")
    sums = (box.project / "go.sum").read_text()
    box.write(box.home / ".cache/go-build/00/compiled-d", "SECRET")
    assert "other@v1.0.0" in secrets_seen(box, *flags)

    # The checksum of go.mod alone gives go.mod alone.
    box.write("go.sum", "".join(line for line in sums.splitlines(True) if "other v1.0.0/go.mod" in line))
    assert box.out("find $GOMODCACHE -type f -printf '%f\\n' | sort", *flags) == "v1.0.0.info\nv1.0.0.mod\n"

    # The project names the module, and offers another's checksum for it.
    kept = [line for line in sums.splitlines() if "other" not in line]
    known = next(line for line in kept if line.startswith("corp.test/Team/used v1.0.0 ")).split()[2]
    forged = [f"corp.test/Team/{name} v1.0.0 {known}" for name in ["*", "used/../other", "other"]]
    box.write("go.sum", "\n".join(kept + forged) + "\n")
    assert secrets_seen(box, *flags) == ""

    box.write("go.sum", "\n".join(kept) + "\n")
    box.host("go mod edit -droprequire corp.test/Team/other")
    box.write("main.go", 'package user\nimport (a "public.test/a"; b "corp.test/Team/used")\nconst word = a.Word + b.Word\n')
    assert box.out("go build && echo built", *flags) == "built\n"


def test_cargo_gets_a_private_crate_or_checkout_only_with_its_checksum(box):
    box.write("Cargo.toml")
    cargo, checksum, commit = box.home / ".cargo", "a" * 64, "b" * 40
    public = "index.crates.io-1949cf8c6b5b557f"
    for registry, name, word, digest in [(public, "other", "open", "c" * 64), ("corp.test-1", "used", "used", checksum),
                                         ("corp.test-1", "other", "SECRET", "d" * 64)]:
        box.write(cargo / f"registry/index/{registry}/.cache/{name[:2]}/{name[2:4]}/{name}", f'{{"cksum":"{digest}"}}')
        box.write(cargo / f"registry/src/{registry}/{name}-1.0.0/lib.rs", word)
    for name, word, head in [("mine", "git", commit), ("theirs", "SECRET", "e" * 40)]:
        box.write(cargo / f"git/checkouts/{name}-1/{head[:7]}/.git/refs/heads/master", head)
        box.write(cargo / f"git/checkouts/{name}-1/{head[:7]}/lib.rs", word)
    line = "cat ~/.cargo/registry/src/*/*/lib.rs ~/.cargo/git/checkouts/*/*/lib.rs; true"
    assert box.out(line) == "open"
    package = '[[package]]\nname = "{}"\nversion = "1.0.0"\nsource = "{}"\n{}\n'
    box.write("Cargo.lock", "".join([
        package.format("used", "sparse+https://corp.test/", f'checksum = "{checksum}"'),
        package.format("other", "sparse+https://corp.test/", f'checksum = "{"c" * 64}"'),
        package.format("mine", f"git+ssh://corp.test/mine.git#{commit}", ""),
        package.format("theirs", f"git+ssh://corp.test/theirs.git#{commit}", "")]))
    assert box.out(line) == "usedopengit"


def test_maven_gets_nothing_installed_locally_or_from_a_private_repository_until_granted(box):
    repository = box.home / ".m2/repository"
    for path, origin, word in [("org/lib/1.0", "central", "open"), ("org/lib/2.0-SNAPSHOT", "", "SECRET"),
                               ("com/corp/core/1.0", "corp", "SECRET")]:
        box.write(repository / path / "a.jar", word)
        box.write(repository / path / "_remote.repositories", f"#NOTE\na.jar>{origin}=\n")
    box.write(repository / "org/lib/maven-metadata-local.xml")
    box.write(box.home / ".m2/settings.xml", "<settings><servers><server>\n<id>corp</id></server></servers></settings>")
    box.write("pom.xml", "<dependency><groupId>com.corp</groupId><artifactId>core</artifactId><version>1.0</version>")
    done = box.sh("find ~/.m2/repository/ -name a.jar | xargs cat")
    assert done.stdout == "open" and done.stderr.endswith(f"--ro {repository}/com/corp/core/1.0\n")
    granted = box.sh("cat ~/.m2/repository/com/corp/core/1.0/a.jar", *done.stderr.split()[-2:])
    assert (granted.stdout, granted.stderr) == ("SECRET", "")


@pytest.fixture
def npm_registry():
    """Has version 1.0.0 of every package, whose module exports its own name."""
    def tarball(name):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            word = "SECRET" if name.endswith("other") else name
            for file, text in [("package.json", json.dumps({"name": name, "version": "1.0.0"})),
                               ("index.js", f"module.exports = '{word}'")]:
                member = tarfile.TarInfo(f"package/{file}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        return packed.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, _, file = self.path[1:].replace("%2f", "/").replace("%2F", "/").partition("/-/")
            integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball(name)).digest()).decode()
            version = {"name": name, "version": "1.0.0", "dist": {"tarball": f"{address}{name}/-/a.tgz", "integrity": integrity}}
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            body = tarball(name) if file else json.dumps(listing).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    address = f"http://127.0.0.1:{server.server_port}/"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield address
    server.shutdown()


@pytest.mark.parametrize("setting", ["@corp:registry={}", "//registry.npmjs.org/:_authToken=1"])
def test_npm_installs_offline_and_sees_no_private_package_that_its_lockfile_lacks(user_box, npm_registry, setting):
    require("npm")
    box = user_box
    settings = f"registry={npm_registry}\naudit=false\nfund=false\nupdate-notifier=false\n"
    box.write(box.home / ".npmrc", settings)
    box.write("package.json", "{}")
    box.host("npm install left @corp/used; npm cache add @corp/other; rm -r node_modules")
    assert "content-v2" in secrets_seen(box)
    box.write(box.home / ".npmrc", settings + setting.format(npm_registry))
    box.write("package.json", (box.project / "package.json").read_text().replace("{", '{"about": "@corp/other",', 1))
    assert secrets_seen(box) == ""
    assert box.out("""npm ci --offline >&2; node -p 'require("left") + require("@corp/used")'""") == "left@corp/used\n"


def test_npm_shows_nothing_that_another_project_packed(user_box, npm_registry):
    require("npm")
    box = user_box
    box.write(box.home / ".npmrc", f"registry={npm_registry}\nupdate-notifier=false\n")
    box.write(box.outside / "package.json", '{"name": "theirs", "version": "1.0.0"}')
    box.write(box.outside / "index.js", "SECRET")
    box.write(box.home / ".npm/_cacache/tmp/git-clone1/index.js", "SECRET")
    box.write("package.json", "{}")
    box.host(f"npm cache add left; cd {box.outside}; npm pack")
    line = "find ~/.npm/_cacache/ -type f -exec zcat -f {} + | grep -ao \"SECRET\\|= 'left'\" | sort"
    assert box.host(line) == "= 'left'\nSECRET\nSECRET\n"
    assert box.out(line) == "= 'left'\n"


def integrity_of(digest):
    return "sha512-" + base64.b64encode(digest).decode()


def cache_in_npm(box, key, digest, text):
    name, cache = digest.hex(), box.home / ".npm/_cacache"
    entry = json.dumps({"key": key, "integrity": integrity_of(digest)}, separators=(",", ":"))
    box.write(cache / "index-v5/00/00" / hashlib.sha256(key.encode()).hexdigest(), entry)
    box.write(cache / "content-v2/sha512" / name[:2] / name[2:4] / name[4:], text)


@pytest.mark.parametrize("flags", [[], ["-p", "low"], ["--isolation", "gvisor"]])
def test_no_name_in_npms_cache_gives_a_private_packages_checksum_away(box, flags):
    if "gvisor" in flags:
        require("runsc")
    box.write("package.json", "{}")
    box.write(box.home / ".npmrc", "registry=https://mirror.test/\n@corp:registry=https://corp.test/")
    secret, neighbour = b"ab" + b"s" * 62, b"ab" + b"n" * 62
    cache_in_npm(box, "request-cache:https://corp.test/@corp/other/-/a.tgz", secret, "SECRET")
    cache_in_npm(box, "request-cache:https://mirror.test/left/-/a.tgz", neighbour, "open")
    seen = box.out(f"find {box.home}/.npm/_cacache -type f -print -exec cat {{}} +; true", *flags)
    assert secret.hex()[4:] not in seen and integrity_of(secret) not in seen and "SECRET" not in seen
    assert ("open" in seen) == ("low" not in flags)
    box.write("package-lock.json", json.dumps({"integrity": integrity_of(secret)}))
    assert "content-v2" in secrets_seen(box, *flags)


def test_lockfiles_share_one_budget(user_box):
    user_box.write("package.json", "{}")
    cache_in_npm(user_box, "pacote:tarball:file:/other", b"s" * 64, "SECRET")
    user_box.write("z/package-lock.json", integrity_of(b"s" * 64))
    for folder, is_read in [("a", True), ("b", False)]:
        with open(user_box.write(f"{folder}/package-lock.json"), "w") as lockfile:
            lockfile.truncate(8 << 20)
        assert ("content-v2" in secrets_seen(user_box)) == is_read


@needs_overlay
@pytest.mark.parametrize("marker, public, local", [
    ("bun.lock", ".bun/install/cache/a@1.0.0/a", ".bun/install/cache/@G@0/a"),
    ("uv.lock", ".cache/uv/wheels-v5/pypi/a/a", ".cache/uv/wheels-v5/url/0/a/a"),
    ("uv.lock", ".cache/uv/wheels-v5/pypi/a/a", ".cache/uv/builds-v0/.tmp0/a")])
def test_a_package_from_a_folder_a_tarball_or_git_is_hidden(user_box, marker, public, local):
    user_box.write(marker)
    user_box.write(user_box.home / public, "open")
    line = f"cat ~/{public} ~/{local}; true"
    assert user_box.out(line) == "open"
    user_box.write(user_box.home / local, "SECRET")
    assert user_box.out(line) == "open"


@pytest.mark.parametrize("address", [
    r"me\:SECRET@corp.test/m2", r"corp.test/m2?key\=SECRET", "corp.test/123e4567-e89b-12d3-a456-426614174000/SECRET"])
def test_maven_shows_no_record_of_an_address_with_a_credential(box, address):
    box.write("pom.xml")
    for name in ["1.0/a.jar.lastUpdated", "resolver-status.properties"]:
        box.write(box.home / ".m2/repository/org/a" / name, f"https\\://{address}/.lastUpdated=1\n")
        box.write(box.home / ".m2/repository/org/b" / name, "https\\://open.test/m2/.lastUpdated=1\n")
    assert re.findall("open|SECRET", box.out("grep -rh '' ~/.m2/repository/")) == ["open", "open"]


@needs_overlay
@pytest.mark.parametrize("marker, entry, file, text", [
    ("bun.lock", ".bun/install/cache/a", ".npmrc", "//corp.test/:_authToken=1"),
    ("bun.lock", ".bun/install/cache/a", ".npmrc", "//registry.npmjs.org/:_authToken=1"),
    ("poetry.lock", ".cache/pypoetry/artifacts/0/a", ".config/pypoetry/auth.toml", "[http-basic.corp]"),
    ("poetry.lock", ".cache/pypoetry/artifacts/0/a", ".cache/pypoetry/cache/repositories/corp/_http/0", "")])
def test_what_may_come_from_a_private_registry_is_hidden(user_box, marker, entry, file, text):
    user_box.write(marker)
    user_box.write(user_box.home / entry, "SECRET")
    assert entry in secrets_seen(user_box)
    user_box.write(user_box.home / file, text)
    assert secrets_seen(user_box) == ""


@needs_overlay
@pytest.mark.parametrize("marker, public, other", [
    ("uv.lock", ".cache/uv/wheels-v5/pypi/a/1.msgpack", ".cache/uv/wheels-v5/index/0/a/1.msgpack"),
    ("deno.json", ".cache/deno/npm/registry.npmjs.test/a/1/a.js", ".cache/deno/npm/corp.test/a/1/a.js"),
    ("pom.xml", ".m2/repository/central/a/1/a.jar", ".m2/repository/corp/a/1/a.jar")])
def test_a_package_from_a_registry_that_only_another_project_names_is_hidden(user_box, marker, public, other):
    user_box.write(marker)
    for name in [public, other]:
        file = user_box.write(user_box.home / name, "SECRET")
        user_box.write(file.with_name("_remote.repositories"), f"a.jar>{file.parents[2].name}=\n")
    assert public in secrets_seen(user_box) and other not in secrets_seen(user_box)


@needs_overlay
def test_uv_shows_no_wheel_that_was_built_from_another_project(box):
    box.write("uv.lock")
    cache = box.home / ".cache/uv"
    box.write(cache / "archive-v0/public/a.py", "open")
    for name in ["archive-v0/built/a.py", "files-v0/00/a"]:
        box.write(cache / name, "SECRET")
    assert "built" in secrets_seen(box)
    box.host(f"ln -s {cache}/archive-v0/built {box.folder(cache / 'sdists-v9/path/1/2')}/other-1.0")
    assert secrets_seen(box) == "" and box.out("cat ~/.cache/uv/archive-v0/*/a.py") == "open"


@needs_overlay
@pytest.mark.parametrize("scope, npmrc", [('"@corp:registry" "https://mirror.test/"', ""), ("", "//registry.npmjs.org/:_authToken=1")])
def test_yarn_gets_a_private_package_only_with_its_checksum(user_box, scope, npmrc):
    user_box.write(user_box.home / ".yarnrc", f'registry "https://mirror.test/"\n{scope}')
    user_box.write(user_box.home / ".npmrc", npmrc)
    for name, origin, digest, word in [("@corp/used", "https://mirror.test/", b"a", "used"), ("left", "https://mirror.test/", b"b", "open"),
                                       ("@corp/other", "https://mirror.test/", b"c", "SECRET"), ("git", "git+ssh://corp.test/", b"d", "SECRET")]:
        package = user_box.home / f".cache/yarn/v6/npm-{name.replace('/', '-')}-1.0.0-{digest.decode() * 40}-integrity/node_modules/{name}"
        remote = {"reference": origin + name, "hash": digest.decode() * 40, "integrity": integrity_of(digest * 64)}
        user_box.write(package / ".yarn-metadata.json", json.dumps({"manifest": {"name": name}, "remote": remote}, indent=2))
        user_box.write(package / "index.js", word)
    # The SHA-1 of the second is right, as the folder's name gives it away.
    entry = '"@corp/{0}@^1":\n  version "1.0.0"\n  resolved "https://mirror.test/{0}.tgz#{1}"\n  integrity {2}\n\n'
    known = integrity_of(b"a" * 64)
    user_box.write("yarn.lock", entry.format("used", "a" * 40, known) + entry.format("other", "c" * 40, known))
    assert user_box.out("find ~/.cache/yarn/ -name index.js | sort | xargs cat") == "usedopen"


@needs_overlay
def test_poetry_gets_this_projects_environment_and_no_other(user_box):
    user_box.write("poetry.lock")
    for name, installed, word in [("project-AAAAAAAA", user_box.project, "own"), ("other-BBBBBBBB", user_box.project, "SECRET"),
                                  ("project-CCCCCCCC", user_box.outside / "project", "SECRET")]:
        packages = user_box.home / f".cache/pypoetry/virtualenvs/{name}-py3.11/lib/python3.11/site-packages"
        user_box.write(packages / "a.pth", f"{installed}\n")
        user_box.write(packages / "a.py", word)
    assert user_box.out("cat ~/.cache/pypoetry/virtualenvs/*/lib/*/*/a.py") == "own"


@needs_overlay
@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_a_private_package_stays_hidden_across_commands_and_renames(box, isolation):
    if isolation == "gvisor":
        require("runsc")
    box.write("deno.json")
    box.write(box.home / ".cache/deno/npm/corp.test/other/a.js", "SECRET")
    box.write(box.home / ".cache/deno/npm/registry.npmjs.test/open/a.js", "open")
    box.host(f"$AGENTBOX start --name one --isolation {isolation} >/dev/null 2>&1")
    try:
        for change in ["true", "mv corp.test moved", "true"]:
            line = f"cd $DENO_DIR/npm; {change}; find . -name a.js | xargs cat"
            assert set(box.agentbox("exec", "one", "--", "sh", "-c", line).stdout.split("open")) == {""}
        assert "open" in box.agentbox("exec", "one", "--", "sh", "-c", line).stdout
    finally:
        box.agentbox("stop", "one")


def test_a_marker_counts_from_the_top_of_the_repository(box):
    require("git")
    download_browser(box)
    package = box.folder("packages/web")
    assert box.sh(f"~/{BROWSER}", cwd=package).returncode == 127
    box.host("git init -q")
    assert box.out(f"~/{BROWSER}", cwd=package) == "browser\n"
