"""As tests/e2e/test_packages.py, for the slow tools: each installs from a registry on loopback, and cannot publish there."""

import base64
import hashlib
import json

import pytest
from network_lab import certificates, lab  # noqa: F401  (fixtures)
from package_tools import pins_for, tools  # noqa: F401
from registry_lab import TOKEN, check_add_on, registry  # noqa: F401


def test_cargo(tools, registry):
    box = tools
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    box.write(box.outside / "Cargo.toml", manifest.format("hello"))
    box.write(box.outside / "src/lib.rs", 'pub const WORD: &str = "hello";')
    box.host("cargo package --no-verify", cwd=box.outside)
    crate = registry.files["crates/hello/1.0.0/download"] = (box.outside / "target/package/hello-1.0.0.crate").read_bytes()
    registry.files["index/config.json"] = {"dl": f"{registry.url}/crates", "api": registry.url, "auth-required": True}
    registry.files["index/he/ll/hello"] = {"name": "hello", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    box.write(box.home / ".cargo/config.toml", f'[registries.team]\nindex = "sparse+{registry.url}/index/"\n[http]\ncainfo = "{registry.ca}"\n'
                                               '[source.crates-io]\nreplace-with = "team"\n')
    box.write(box.home / ".cargo/credentials.toml", f'[registries.team]\ntoken = "{TOKEN}"\n')
    box.write("Cargo.toml", manifest.format("mine") + '[dependencies]\nhello = "1"\n')
    box.write("src/main.rs", 'fn main() { println!("{}", hello::WORD) }')
    registry.answers["api/v1/crates/new"] = {"errors": [{"detail": "received"}]}  # or Cargo would wait for the index
    registry.flags += box.with_tools
    check_add_on(box, registry, "cargo", "cargo run -q", "/download",
                 "sed -i /hello/d Cargo.toml; cargo publish --registry team --no-verify --allow-dirty")


def test_maven(tools, registry):
    box = tools
    pom = "<project><modelVersion>4.0.0</modelVersion><groupId>corp</groupId><artifactId>{}</artifactId><version>1</version>{}</project>"
    box.write(box.outside / "word", "hello\n")
    box.host("jar cf hello-1.jar word", cwd=box.outside)
    registry.files["corp/hello/1/hello-1.jar"] = (box.outside / "hello-1.jar").read_bytes()
    registry.files["corp/hello/1/hello-1.pom"] = pom.format("hello", "")
    box.write(box.home / ".m2/settings.xml", f"""<settings>
        <servers><server><id>team</id><username>me</username><password>{TOKEN}</password></server></servers>
        <profiles><profile><id>a</id><repositories><repository><id>team</id><url>{registry.url}</url></repository></repositories></profile></profiles>
        <activeProfiles><activeProfile>a</activeProfile></activeProfiles></settings>""")
    box.write("pom.xml", pom.format("mine", "<dependencies><dependency><groupId>corp</groupId><artifactId>hello</artifactId>"
                                            "<version>1</version></dependency></dependencies>"))
    # Maven's plugins come from Maven Central, and only the upload is aimed at our server.
    registry.flags = ["--ca-file", registry.ca, "--resolve", "api.test=127.0.0.1", *pins_for("repo.maven.apache.org")]
    check_add_on(box, registry, "maven", "mvn -q -B compiler:compile >&2 && jar xf ~/.m2/repository/corp/hello/1/hello-1.jar && cat word", "hello-1.jar",
                 f"mvn -q -B deploy:deploy-file -Dfile=pom.xml -DpomFile=pom.xml -Dpackaging=pom -Durl={registry.url}")


def test_conda(tools, registry):
    box = tools
    record = {"name": "hello", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch", "noarch": "generic"}
    box.write(box.outside / "tree/share/word", "hello\n")
    box.write(box.outside / "tree/info/index.json", json.dumps(record))
    box.write(box.outside / "tree/info/files", "share/word\n")
    box.host("cph create tree hello-1-0.tar.bz2 --out-folder .", cwd=box.outside)
    packed = registry.files["noarch/hello-1-0.tar.bz2"] = (box.outside / "hello-1-0.tar.bz2").read_bytes()
    listed = {**record, "size": len(packed), "sha256": hashlib.sha256(packed).hexdigest(), "md5": hashlib.md5(packed).hexdigest()}
    registry.files["noarch/repodata.json"] = {"info": {"subdir": "noarch"}, "packages": {"hello-1-0.tar.bz2": listed}}
    box.write(box.home / ".condarc", f"channels:\n  - {registry.url}\nssl_verify: {registry.ca}\n")
    box.write(box.home / ".netrc", f"machine api.test login me password {TOKEN}\n")
    # conda has no command to publish. A private channel takes a PUT.
    check_add_on(box, registry, "conda", "micromamba create -q -y -p ~/env hello >&2 && cat ~/env/share/word", "hello-1-0.tar.bz2",
                 f"curl -fT /etc/hostname {registry.url}/noarch/mine-1-0.tar.bz2")


def test_huggingface(tools, registry):
    box = tools
    path = "corp/hello/resolve/main/word.txt"
    registry.files[path] = "hello\n"
    registry.headers[path] = {"X-Repo-Commit": "a" * 40}
    box.env.update(HF_ENDPOINT=registry.url, REQUESTS_CA_BUNDLE=str(registry.ca))
    box.write(box.home / ".cache/huggingface/token", TOKEN)
    registry.flags += box.with_tools
    python = "python -c 'import huggingface_hub as hub; {}'".format
    check_add_on(box, registry, "huggingface", python('print(open(hub.hf_hub_download("corp/hello", "word.txt")).read(), end="")'),
                 "word.txt", python('hub.upload_file(path_or_fileobj=b"a", path_in_repo="a", repo_id="corp/hello")'))


def test_uv(tools, registry):
    box = tools
    box.write(box.outside / "pyproject.toml", '[project]\nname = "hello"\nversion = "1"\n[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"')
    box.write(box.outside / "src/hello/__init__.py", "print('hello')")
    box.host(f"uv build --offline --no-cache --wheel -o {box.project}", cwd=box.outside)
    wheel = "hello-1-py3-none-any.whl"
    registry.files[f"packages/{wheel}"] = (box.project / wheel).read_bytes()
    registry.files["simple/hello/"] = f'<a href="../../packages/{wheel}">{wheel}</a>'
    box.write(box.home / ".config/uv/uv.toml", f'[[index]]\nname = "team"\nurl = "{registry.url}/simple"\ndefault = true\n')
    box.env.update(UV_INDEX_TEAM_USERNAME="me", UV_INDEX_TEAM_PASSWORD=TOKEN, SSL_CERT_FILE=str(registry.ca))
    registry.flags += box.with_tools
    # uv reads a wheel's metadata before it downloads the wheel, unless the index offers that.
    registry.files["simple/hello/"] = registry.files["simple/hello/"].replace("<a ", '<a data-core-metadata="true" ')
    registry.files[f"packages/{wheel}.metadata"] = "Metadata-Version: 2.3\nName: hello\nVersion: 1\n"
    check_add_on(box, registry, "pypi", "uv pip install -q --target lib hello && python3 lib/hello/__init__.py", wheel,
                 f"UV_HTTP_RETRIES=0 uv publish -u a -p b --publish-url {registry.url}/legacy/ {wheel}")


def publish_to_npm(box, registry, name, word):
    folder = box.folder(box.outside / word)
    box.write(folder / "package.json", json.dumps({"name": name, "version": "1.0.0"}))
    box.write(folder / "index.js", f"console.log('{word}')")
    packed = (folder / box.host("npm pack --silent --no-update-notifier --cache ../cache", cwd=folder).strip()).read_bytes()
    path = f"{name}/-/{name.split('/')[-1]}-1.0.0.tgz"
    dist = {"tarball": f"{registry.url}/{path}", "integrity": "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()}
    registry.files[path] = packed
    registry.files[name] = {"name": name, "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
                            "versions": {"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}}}


def use_registry(box, registry, folder):
    box.write(folder / ".npmrc", f"registry={registry.url}/\n{registry.url.removeprefix('https:')}/:_authToken={TOKEN}\ncafile={registry.ca}\n")
    box.write(folder / ".yarnrc.yml", f"npmRegistryServer: {registry.url}\nnpmAuthToken: {TOKEN}\nnpmAlwaysAuth: true\nhttpsCaFilePath: {registry.ca}\n")


@pytest.mark.parametrize("install, publish", [
    ("pnpm add hello >&2 && node -r hello -e ''", "pnpm publish --no-git-checks"),
    ("bun add hello >&2 && node -r hello -e ''", "bun publish"),
    ("yarn add hello >&2 && yarn node -r hello -e ''", "yarn && YARN_NPM_AUTH_TOKEN=a yarn npm publish")],
    ids=["pnpm", "bun", "yarn"])
def test_the_other_clients_of_npms_registry(tools, registry, install, publish):
    publish_to_npm(tools, registry, "hello", "hello")
    use_registry(tools, registry, tools.home)
    tools.write("package.json", '{"name": "mine", "version": "1.0.0"}')
    tools.write({"pnpm": "pnpm-workspace.yaml", "bun": "bunfig.toml", "yarn": "yarn.lock"}[install.split()[0]])
    registry.flags += tools.with_tools
    check_add_on(tools, registry, "npm", install, "hello-1.0.0.tgz", publish)


@pytest.mark.parametrize("add, install", [
    ("pnpm add", "pnpm install --offline --frozen-lockfile >&2; node"), ("bun add", "bun install --frozen-lockfile >&2; node"),
    ("touch yarn.lock; yarn add", "yarn install --immutable >&2; yarn node")], ids=["pnpm", "bun", "yarn"])
def test_a_project_installs_offline_and_sees_nothing_of_another_projects_registry(tools, registry, add, install):
    box = tools
    registry.url = registry.url.replace("api.test", "localhost")  # for the tools on the host
    publish_to_npm(box, registry, "other", "private")
    other = box.folder(box.home / "other")
    use_registry(box, registry, other)
    for folder, package in [(other, "other"), (box.project, "ms@2.1.3")]:
        box.write(folder / "package.json", "{}")
        box.host(f"{add} {package}; rm -rf node_modules .pnp.*", cwd=folder)
    search = f"grep -Rlsa --exclude-dir=other -e \"log('private')\" -e node_modules/other/ {box.home}; true"
    assert box.host(search) != "" and box.out(search, *box.with_tools) == ""
    assert box.out(f"""{install} -p 'require("ms")("1s")'""", *box.with_tools) == "1000\n"


def test_gradle_builds_offline_and_sees_nothing_of_another_projects_repository(tools, lab):
    box = tools
    pom = b"<project><modelVersion>4.0.0</modelVersion><groupId>corp</groupId><artifactId>core</artifactId><version>1</version></project>"
    site = lab.site("http", app=lambda request: request.reply(pom if request.path.endswith(".pom") else b"private words") or True)
    script = "repositories {{ {} }}\nconfigurations {{ c }}\ndependencies {{ c '{}' }}\nprintln configurations.c.files*.name\n".format
    box.write(box.home / "other/build.gradle", script(f"maven {{ url = 'http://127.0.0.1:{site.port}'; allowInsecureProtocol = true }}", "corp:core:1"))
    box.write("build.gradle", script("mavenCentral()", "org.hamcrest:hamcrest-core:1.3"))
    box.env["GRADLE_USER_HOME"] = str(box.home / ".gradle")
    for folder in [box.home / "other", box.project]:
        box.host("gradle -q --no-daemon help", cwd=folder, timeout=600)
    search = f"grep -Rls 'private words' {box.home}/.gradle; true"
    assert box.host(search) != "" and box.out(search) == ""
    assert "[hamcrest-core-1.3.jar]" in box.out("gradle -q --no-daemon --offline help", *box.with_tools, timeout=600)
