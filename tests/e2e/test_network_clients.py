"""Real clients work through the gate, and fail with a usable hint once their rule is removed."""

import base64
import glob
import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from harness import require, wait_until
from network_lab import certificates, free_port, hints, is_listening, lab  # noqa: F401

SECRET = "real-secret-0123456789"
ENV = {"TOKEN": SECRET}


def check(box, lab, server, script, expected, *grant, port_unknown=False):
    """Fails without `grant`, with a hint for the server, and prints `expected` with it."""
    denied = box.result(*lab.flags, "--", "sh", "-ec", script, env=ENV)
    assert denied["exit_code"] != 0 or expected not in denied["stdout"]
    # A look-up shows no port. Where the command line shows none either, the notice says so.
    assert "--allow-net " + ("api.test" if port_unknown else server) in hints(denied)
    assert not port_unknown or "add :PORT" in denied["notices"]
    allowed = box.result(*lab.flags, *grant, "--", "sh", "-ec", script, env=ENV)
    assert allowed["exit_code"] == 0 and expected in allowed["stdout"], allowed["stderr"] + allowed["notices"]
    assert SECRET not in json.dumps(allowed)


def check_with_secret(box, lab, site, script, expected, **options):
    check(box, lab, site.target, script, expected, "--secret", f"TOKEN@{site.target}", **options)


def needs_login(login, app):
    def guarded(request):
        if request.headers["Authorization"] == login:
            return app(request)
        request.reply(b"", 401, [("WWW-Authenticate", 'Basic realm="lab"')])
        return True

    return guarded


def files(content):
    def serve(request):
        kind, body = content.get(request.path, (None, b""))
        request.reply(body, 200 if kind else 404, [("Content-Type", kind or "text/plain")])
        return True

    return serve


BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
BEARER = f"Bearer {SECRET}"


def test_git_clones_and_pushes_with_an_injected_token(user_box, lab, tmp_path):
    require("git")
    git = "git -c user.name=a -c user.email=a@a.test"
    setup = f"git init -qb main w; {git} -C w commit -qm first --allow-empty; git clone -q --bare w repo.git"
    subprocess.run(["sh", "-ec", setup], cwd=tmp_path, check=True)

    def backend(request):
        path, _, query = request.path.partition("?")
        env = dict(PATH=os.environ["PATH"], GIT_PROJECT_ROOT=tmp_path, GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="me")
        env.update(REQUEST_METHOD=request.command, PATH_INFO=path, QUERY_STRING=query)
        env.update(CONTENT_TYPE=request.headers.get("Content-Type", ""), GIT_PROTOCOL=request.headers.get("Git-Protocol", ""))
        output = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        request.reply(body, headers=[line.split(": ", 1) for line in head.decode().splitlines()])
        return True

    site = lab.site(app=needs_login(BASIC, backend))
    script = f"""git clone -q https://me:$TOKEN@{site.target}/repo.git; cd repo
    head -c 3000000 /dev/urandom > large; git add large; {git} commit -qm second; git push -q
    git clone -q https://me:$TOKEN@{site.target}/repo.git again; cmp large again/large; git -C again log --format=%s"""
    check_with_secret(user_box, lab, site, script, "second\nfirst")


def test_npm_installs(user_box, lab):
    require("npm")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"package.json": b'{"name":"@lab/tiny","version":"1.0.0"}', "index.js": b"exports.x=42"}.items():
            entry = tarfile.TarInfo("package/" + name)
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text))
    content = {"/tiny.tgz": ("application/octet-stream", archive.getvalue())}
    site = lab.site(app=needs_login(BEARER, files(content)))
    version = {"name": "@lab/tiny", "version": "1.0.0", "dist": {"tarball": site.url + "/tiny.tgz"}}
    listing = {"name": "@lab/tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    content["/@lab%2ftiny"] = ("application/json", json.dumps(listing).encode())
    user_box.write("package.json", "{}")
    script = f"""printf 'registry={site.url}/\\n//{site.target}/:_authToken=%s\\n' "$TOKEN" > ~/.npmrc
    npm install --no-audit --no-update-notifier --fetch-retries 0 @lab/tiny; node -p '"is " + require("@lab/tiny").x'"""
    check_with_secret(user_box, lab, site, script, "is 42")


def test_pip_installs(user_box, lab):
    if user_box.call("python3", "-m", "pip", "--version").returncode != 0:
        pytest.skip("pip is not installed")
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('is', 42)")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    content = {
        "/simple/tiny/": ("text/html", f'<!DOCTYPE html><a href="/{name}">{name}</a>'.encode()),
        "/" + name: ("application/octet-stream", wheel.getvalue()),
    }
    site = lab.site(app=needs_login(BASIC, files(content)))
    script = f"""python3 -m pip install -q --retries 0 --disable-pip-version-check --target lib \\
    --index-url https://me:$TOKEN@{site.target}/simple tiny; python3 lib/tiny.py"""
    check_with_secret(user_box, lab, site, script, "is 42")


def test_python_trusts_the_runs_authority_under_strict_checks(user_box, lab):
    site = lab.site(app=needs_login(BEARER, lambda request: False))
    code = f"""import os, ssl, urllib.request as u
context = ssl.create_default_context(); context.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request("{site.url}", headers={{"Authorization": "Bearer " + os.getenv("TOKEN", "")}}), context=context).read())"""
    check_with_secret(user_box, lab, site, "python3 -c " + shlex.quote(code), "hello")


def test_nodes_fetch_works_by_name(user_box, lab):
    require("node")
    site = lab.site(app=needs_login(BEARER, lambda request: False))
    code = f"""fetch("{site.url}", {{headers: {{authorization: "Bearer " + process.env.TOKEN}}}})
    .then(response => response.text()).then(console.log)"""
    check_with_secret(user_box, lab, site, "node -e " + shlex.quote(code), "hello")


def test_java_works_by_name(user_box, lab):
    require("java", "javac")
    site = lab.site(app=needs_login(BEARER, lambda request: False))
    source = """import java.net.http.*;
class Get { public static void main(String[] arguments) throws Exception {
    var request = HttpRequest.newBuilder(java.net.URI.create(arguments[0]))
        .header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
    System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
} }"""
    user_box.write("Get.java", source)
    user_box.host("javac Get.java")
    check_with_secret(user_box, lab, site, f"java Get {site.url}", "hello")


def test_ssh_works_by_name(root_box, lab):
    require("ssh", "sshd", "unshare")
    box, port = root_box, free_port()
    box.host(f"ssh-keygen -qt ed25519 -N '' -f {box.outside}/host; ssh-keygen -qt ed25519 -N '' -f key")
    settings = f"""ListenAddress 127.0.0.1:{port}
HostKey {box.outside}/host
AuthorizedKeysFile {box.project}/key.pub
ForceCommand echo logged in
StrictModes no
PidFile none"""
    # sshd insists on /run/sshd, so it gets a /run of its own.
    start = 'mount -t tmpfs none /run; mkdir -m 755 /run/sshd; exec /usr/sbin/sshd -De -f "$0"'
    daemon = lab.keep(box.popen("unshare", "-m", "sh", "-ec", start, box.write(box.outside / "sshd.conf", settings)))
    wait_until(lambda: daemon.poll() is not None or is_listening(port))
    assert daemon.poll() is None, daemon.stderr.read()
    script = f"ssh -F none -i key -o BatchMode=yes -o StrictHostKeyChecking=no -p {port} root@api.test"
    check(box, lab, f"api.test:{port}", script, "logged in", "--allow-net", f"api.test:{port}", port_unknown=True)


def test_psql_works_by_name(user_box, lab):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not programs or not shutil.which("psql"):
        pytest.skip("PostgreSQL is not installed")
    if os.getuid() == 0:
        user_box.uid = user_box.gid = 65534  # PostgreSQL wants a user who has an account
        subprocess.run(["chown", "-R", "65534:65534", user_box.top], check=True)
    folder, port, data = os.path.dirname(programs), free_port(), user_box.outside / "data"
    user_box.host(f"{folder}/initdb --no-sync -A trust -U me {data}")
    lab.keep(user_box.popen(f"{folder}/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""))
    wait_until(lambda: user_box.call(f"{folder}/pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "me").returncode == 0)
    script = f"psql -h api.test -p {port} -U me -Atc \"select 'is ' || 6 * 7\" postgres"
    check(user_box, lab, f"api.test:{port}", script, "is 42", "--allow-net", f"api.test:{port}")


def test_headless_chromium_loads_a_page(user_box, lab):
    require("chromium")
    page = b"<script>document.write('is ' + 6 * 7)</script>"
    site = lab.site(app=files({"/app/": ("text/html", page)}))
    script = f"""chromium --headless --no-sandbox --disable-gpu --user-data-dir="$HOME/chromium" \\
    --ignore-certificate-errors-spki-list="$AGENTBOX_CA_SPKI" --dump-dom {site.url}/app/"""
    check(user_box, lab, site.target, script, "is 42", "--allow-net", site.url + "/app")
