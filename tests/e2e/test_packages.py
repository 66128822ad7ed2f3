"""The package add-ons, with the real tools against private registries. scripts/test-packages has the slow tools."""

import base64
import hashlib
import zipfile

import pytest
from harness import require
from network_lab import certificates, lab  # noqa: F401  (fixtures)
from registry_lab import BASIC, TOKEN, check_add_on, etc_apt, out_without_token, registry  # noqa: F401


def npm_login(registry):
    return f"{registry.url.removeprefix('https:')}/:_authToken"


def test_npm_installs_from_a_scopes_registry_and_cannot_publish(user_box, registry):
    require("npm")
    box = user_box
    box.write(box.outside / "package/package.json", '{"name": "@corp/hello", "version": "1.0.0"}')
    box.write(box.outside / "package/index.js", "console.log('hello')")
    box.host("tar czf hello.tgz package", cwd=box.outside)
    packed = registry.files["hello.tgz"] = (box.outside / "hello.tgz").read_bytes()
    dist = {"tarball": f"{registry.url}/hello.tgz", "integrity": "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()}
    version = {"name": "@corp/hello", "version": "1.0.0", "dist": dist}
    registry.files["@corp/hello"] = {"name": "@corp/hello", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    box.write(box.home / ".npmrc", f"\ufeffregistry={registry.url}/\r\n@corp:registry = \"{registry.url}\"\r\n"
                                   f"cafile={registry.ca}\r\n{npm_login(registry)}=${{NPM_TOKEN}}")
    box.env["NPM_TOKEN"] = TOKEN
    box.write("package.json", '{"name": "@corp/mine", "version": "1.0.0"}')
    check_add_on(box, registry, "npm", "npm install @corp/hello >&2 && node -r @corp/hello -e ''", "hello.tgz", "npm publish")
    assert any("/-/npm/v1/security/" in seen.path for seen in registry.site.seen), "npm audit is a POST"
    assert not (box.home / ".npm").exists()


def test_pip_installs_from_the_users_index_and_twine_cannot_upload(user_box, registry):
    require("pip", "twine")
    box = user_box
    wheel = "hello-1-py3-none-any.whl"
    with zipfile.ZipFile(box.write(wheel), "w") as archive:
        archive.writestr("hello.py", "print('hello')")
        archive.writestr("hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n")
        archive.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("hello-1.dist-info/RECORD", "")
    registry.files[f"packages/{wheel}"] = (box.project / wheel).read_bytes()
    registry.files["simple/hello/"] = f'<a href="../../packages/{wheel}">{wheel}</a>'
    box.write(box.home / ".config/pip/pip.conf", f"[global]\nindex_url:\n  {registry.url}/simple\ncert = {registry.ca}\n")
    box.write(box.home / ".netrc", f"default login a password b\nmachine api.test\n login me password {TOKEN}")
    check_add_on(box, registry, "pypi", "pip install -q --disable-pip-version-check -t lib hello && python3 lib/hello.py", wheel,
                 f"twine upload -u a -p b --repository-url {registry.url}/legacy/ {wheel}")


def test_go_builds_with_a_module_from_the_users_proxy_and_nothing_can_be_put_there(user_box, registry):
    require("go", "git")
    box = user_box
    box.write(box.outside / "go.mod", "module corp.test/hello\n")
    box.write(box.outside / "hello.go", "package hello\n")
    box.host("git init -q; git add .; git archive --prefix corp.test/hello@v1.0.0/ -o hello.zip $(git write-tree)", cwd=box.outside)
    for name, body in [("zip", (box.outside / "hello.zip").read_bytes()), ("mod", "module corp.test/hello\n"), ("info", {"Version": "v1.0.0"})]:
        registry.files[f"corp.test/hello/@v/v1.0.0.{name}"] = body
    box.write(box.home / ".config/go/env", f"GOPROXY={registry.url.replace('//', f'//me:{TOKEN}@')},off\nGONOSUMDB=corp.test\n")
    box.env["SSL_CERT_FILE"] = str(registry.ca)
    box.write("go.mod", "module mine\ngo 1.19\n")
    box.write("main.go", 'package mine\nimport _ "corp.test/hello"\n')
    # Go has no command to publish. A proxy such as Artifactory takes a PUT.
    check_add_on(box, registry, "go", "go get corp.test/hello@v1.0.0 && go build && echo hello", "v1.0.0.zip",
                 f"curl -fT go.mod {registry.url}/corp.test/hello/@v/v1.0.1.zip")


def test_apt_downloads_from_the_hosts_sources_without_root_and_nothing_can_be_put_there(root_box, registry):
    require("apt-get", "dpkg-scanpackages", "gpg")
    box = root_box
    box.write(box.outside / "tree/DEBIAN/control", "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n")
    box.write(box.outside / "tree/usr/bin/greeting", "#!/bin/sh\necho hello\n", mode=0o755)
    etc = box.outside / "apt"
    box.write(etc / "sources.list.d/team.sources", f"Types: deb\nURIs: {registry.url}\nSuites: ./\nSigned-By: /etc/apt/keyrings/team.gpg\n")
    box.write(etc / "auth.conf.d/team.conf", f"machine {registry.site.target}/team login me password {TOKEN}\n", mode=0o600)
    box.write(etc / "apt.conf.d/50team", f'Acquire::https::api.test::CaInfo "{registry.ca}";\n')
    box.host(f"""trap 'gpgconf --kill all' EXIT
        mkdir repository {etc}/keyrings; cd repository; dpkg-deb -b ../tree .; dpkg-scanpackages . > Packages
        printf 'Date: %s\\nSHA256:\\n %s %s Packages\\n' "$(date -Ru)" $(sha256sum < Packages | cut -c-64) $(wc -c < Packages) > Release
        gpg --batch --passphrase '' --quick-gen-key team ed25519; gpg --export > {etc}/keyrings/team.gpg
        gpg --clearsign -o InRelease Release""", cwd=box.outside)
    registry.add_folder(box.outside / "repository")
    registry.add_folder(box.outside / "repository", "./")
    with etc_apt(box, etc):
        check_add_on(box, registry, "apt", "apt-get update >&2 && apt-get download greeting >&2 && dpkg -x greeting*.deb ~ && ~/usr/bin/greeting",
                     "/Packages", f"curl -fT /etc/hostname {registry.url}/incoming/a.deb")


def test_github_lets_git_fetch_and_not_push(user_box, lab):
    require("git")
    box = user_box
    box.host("git init -q -b main app.git; cd app.git; git -c user.name=a -c user.email=a commit -q --allow-empty -m hello", cwd=box.outside)

    def smart_http(request):
        path, _, query = request.path.removeprefix("/team").partition("?")
        variables = {"GIT_PROJECT_ROOT": str(box.outside), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me", "PATH_INFO": path,
                     "QUERY_STRING": query, "REQUEST_METHOD": request.command, "CONTENT_TYPE": request.headers.get("Content-Type", "")}
        head, _, body = box.call("git", "http-backend", env=variables, input=request.body, text=False).stdout.partition(b"\r\n\r\n")
        request.reply(body, headers=[line.split(": ") for line in head.decode().splitlines()])
        return True

    # The profile's own rules, with our server in GitHub's place.
    site = lab.site(app=smart_http)
    profile = box.write(box.outside / "github.toml", box.agentbox("profile", "show", "github").stdout.replace("//github.com", f"//{site.target}"))
    clone = f"git clone -q {site.url}/team/app.git && cd app && git log --format=%s"
    assert box.out(clone, "-p", profile, *lab.flags) == "hello\n"
    push = clone + " && git push -q origin main:new"
    assert "git-receive-pack" in box.sh(push, "-p", profile, *lab.flags).stderr
    assert box.host("git branch --list new", cwd=box.outside / "app.git") == ""
    box.out(push, "-p", profile, *lab.flags, "--allow-net", site.target)
    assert "new" in box.host("git branch --list new", cwd=box.outside / "app.git")


def allows(box, profile, method, url, **options):
    done = box.agentbox("why", "-p", profile, "--method", method, "--url", url, **options)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("profile, download, upload", [
    ("npm", "POST https://registry.npmjs.org/-/npm/v1/security/advisories/bulk", "PUT https://registry.npmjs.org/a"),
    ("pypi", "GET https://files.pythonhosted.org/packages/a", "POST https://pypi.org/legacy/"),
    ("cargo", "GET https://static.crates.io/crates/a/1/download", "PUT https://crates.io/api/v1/crates/new"),
    ("go", "GET https://storage.googleapis.com/proxy-golang-org-prod/a.zip", "GET https://storage.googleapis.com/a/b"),
    ("maven", "HEAD https://repo.maven.apache.org/maven2/a", "PUT https://repo.maven.apache.org/maven2/a"),
    ("conda", "GET https://conda.anaconda.org/conda-forge/a", "POST https://api.anaconda.org/stage/a"),
    ("apt", "GET http://deb.debian.org/debian/a", "PUT http://deb.debian.org/debian/a"),
    ("huggingface", "POST https://huggingface.co/api/models/a/b/paths-info/main", "POST https://huggingface.co/api/models/a/paths-info/commit/main"),
    ("huggingface", "GET https://huggingface.co/api/models/a/b/xet-read-token/main", "GET https://huggingface.co/api/models/a%2Fb/xet-write-token/main"),
    ("huggingface", "GET https://cas-server.xethub.hf.co/v1/reconstructions/a", "POST https://huggingface.co/api/models/a%2Fb/commit/paths-info"),
    ("github", "POST https://github.com/a/b.git/git-upload-pack", "POST https://github.com/a/b.git/git-receive-pack"),
    ("github", "GET https://api.github.com/repos/a/b", "POST https://api.github.com/gists")])
def test_an_add_on_allows_the_public_registrys_downloads_and_no_upload(user_box, profile, download, upload):
    assert allows(user_box, profile, *download.split()) and not allows(user_box, profile, *upload.split())


MAVEN = """<?xml version="1.0"?><settings xmlns="a"><!-- <mirrors><mirror><url>https://other.test</url></mirror></mirrors> -->
<servers><server><password>${env.TOKEN}</password><id>team</id><username>me</username></server></servers>
<mirrors><mirror><url>URL</url><mirrorOf>*</mirrorOf><id>team</id></mirror></mirrors></settings>"""
SETTINGS = {
    "npm, basic": ("npm", {".npmrc": f"registry=URL/\n//HOST/team/:username=me\n//HOST/team/:_password={base64.b64encode(TOKEN.encode()).decode()}"}),
    "npm, a login alone": ("npm", {".npmrc": f"//HOST/team/:_auth=\"{BASIC.split()[1]}\""}),
    "npm, variables": ("npm", {"npm_config_registry": "URL", "npm_config_//HOST/:_authToken": TOKEN}),
    "yarn": ("npm", {".yarnrc.yml": "npmScopes:\n  corp:\n    npmRegistryServer: URL\n    npmAuthToken: ${TOKEN:-none}\n"}),
    "pip": ("pypi", {"PIP_EXTRA_INDEX_URL": f"https://me:{TOKEN}@HOST/team/simple/"}),
    "uv": ("pypi", {".config/uv/uv.toml": 'concurrent-builds = 1\n[[index]]\nname = "my-team"\nurl = "URL/simple"\ndefault = true',
                    "UV_INDEX_MY_TEAM_USERNAME": "me", "UV_INDEX_MY_TEAM_PASSWORD": TOKEN}),
    "cargo": ("cargo", {".cargo/config.toml": '[registries]\nmy-team = { index = "sparse+URL/index/" }', "CARGO_REGISTRIES_MY_TEAM_TOKEN": TOKEN}),
    "go": ("go", {"GOPROXY": "HOST/team|direct", ".netrc": f"machine api.test login me password {TOKEN}"}),
    "maven": ("maven", {".m2/settings.xml": MAVEN}),
    "conda": ("conda", {".condarc": "channels: [conda-forge]\ncustom_channels:\n  team: https://me:${TOKEN}@HOST/team\n"}),
    "huggingface": ("huggingface", {"HF_ENDPOINT": "URL", ".cache/huggingface/token": TOKEN + "\n"})}


def configure(box, registry, settings, folder):
    """As an editor on Windows would save the files."""
    box.env.update(TOKEN=TOKEN, SSL_CERT_FILE=str(registry.ca))
    for name, text in settings.items():
        name = name.replace("HOST", registry.site.target)
        text = text.replace("URL", registry.url).replace("HOST", registry.site.target)
        if name.startswith("."):
            box.write(folder / name, "\ufeff" + text.replace("\n", "\r\n"))
        else:
            box.env[name] = text


def fetch_within_and_beside(registry):
    registry.files["a"] = "hello"
    return f"curl -s -w ' %{{http_code}}' {registry.url}/a {registry.site.url}/admin -o - -o /dev/null"


@pytest.mark.parametrize("profile, settings", SETTINGS.values(), ids=SETTINGS)
def test_the_users_registry_is_allowed_below_its_path_with_a_token_that_stays_outside(user_box, registry, profile, settings):
    configure(user_box, registry, settings, user_box.home)
    assert out_without_token(user_box, fetch_within_and_beside(registry), ["-p", profile, *registry.flags]) == "hello 200 403"


def test_a_grant_of_the_whole_host_takes_the_token_no_further(user_box, registry):
    configure(user_box, registry, SETTINGS["pip"][1], user_box.home)
    assert user_box.out(fetch_within_and_beside(registry), "-p", "pypi", *registry.flags, *registry.grant) == "hello 200 401"
    assert TOKEN not in user_box.agentbox("profile", "show", "-p", "pypi").stdout


def test_neither_a_redirect_nor_a_page_of_settings_gives_the_login_away(user_box, registry, lab):
    configure(user_box, registry, SETTINGS["npm, basic"][1], user_box.home)
    bucket, password = lab.site(), base64.b64encode(TOKEN.encode()).decode()
    registry.files["auth/corp"] = f"_auth={BASIC.split()[1]}\n_password={password}\npassword={TOKEN}\n"
    registry.redirects["moved"] = f"{bucket.url}/team/a"
    seen = user_box.out(f"curl -s --location-trusted {registry.url}/moved {registry.url}/auth/corp", "-p", "npm", *registry.flags,
                        "--allow-net", bucket.target, "--resolve", "api.test=127.0.0.1")
    assert seen.startswith("hello\n_auth=") and not any(form in seen for form in [TOKEN, password, BASIC.split()[1]])
    assert [request.headers["Authorization"] for request in bucket.seen] == [None]


def test_a_projects_files_add_no_host_and_get_no_token(user_box, registry):
    box = user_box
    fetch = f"curl -s {registry.url}/a"
    registry.files["a"] = "hello"
    flags = [*registry.flags, "-p", "npm", "-p", "cargo", "-p", "maven", "-p", "conda"]
    for name in ["npm, basic", "cargo", "maven", "conda"]:
        configure(box, registry, SETTINGS[name][1], box.project)
    box.host("git init -q; ln -s project/.condarc ..; ln -s project/.m2 ../.m2")
    pointers = {"NPM_CONFIG_USERCONFIG": "../.npmrc", "CARGO_HOME": str(box.project / ".cargo")}
    done = box.sh(fetch, *flags, env=pointers, cwd=box.folder("web"))
    assert registry.site.seen == [] and done.stderr.count("is not followed, since the project") == 4

    configure(box, registry, SETTINGS["npm, basic"][1], box.outside)
    pointer = {"NPM_CONFIG_USERCONFIG": str(box.outside / ".npmrc")}
    box.sh(fetch, *flags, "--rw", box.outside, "--allow-sensitive", env=pointer)
    assert registry.site.seen == []
    assert box.out(fetch, *flags, env=pointer) == "hello"


@pytest.mark.parametrize("address", ["https://corp.test/t/ab-4f1c9e02-77d3-4b6a-9c1e-5d2f8a60b3e7/simple", "https://corp.test/simple?key=4f1c9e02",
                                     "https://me:4f1c9e02@x@corp.test/simple"])
def test_an_address_whose_token_the_gate_cannot_hold_stays_outside_and_the_public_index_does_not_replace_it(user_box, address):
    done = user_box.sh("env", "-p", "pypi", env={"PIP_INDEX_URL": address})
    assert "4f1c9e02" not in done.stdout + done.stderr and "PIP_INDEX_URL is not followed" in done.stderr
    assert "PIP_INDEX_URL=https://not-followed.invalid/" in done.stdout


@pytest.mark.parametrize("profile, name", [("cargo", ".cargo/credentials.toml"), ("maven", ".m2/settings.xml"), ("conda", ".condarc"),
                                           ("pypi", ".config/pip/pip.conf")])
def test_broken_settings_refuse_the_run_and_are_not_quoted(user_box, profile, name):
    user_box.write(user_box.home / name, f"{{<a {TOKEN}")
    done = user_box.run("-p", profile, "true")
    assert done.returncode == 125 and f"{name} is not valid" in done.stderr and TOKEN not in done.stderr


def test_the_public_mode_opens_no_more_of_a_registry_that_may_be_private(user_box):
    def allows_upload(host):
        return user_box.agentbox("why", "-p", "go", "--net", "public", "--method", "PUT", "--url", f"https://{host}/a",
                                 env={"GOPROXY": "https://corp.test"}).returncode == 0

    assert allows_upload("other.test") and not allows_upload("corp.test")


def test_the_key_alone_allows_the_users_registry_and_not_the_public_one(user_box):
    def allows_download(host):
        return user_box.agentbox("why", "--set", "packages.managers=go", "--url", f"https://{host}/a", env={"GOPROXY": "https://corp.test"}).returncode == 0

    assert allows_download("corp.test") and not allows_download("proxy.golang.org")
