"""Tools that ask about the system get the host's answers, and none of its credentials."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from harness import require

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
KEY = "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n"
TOKEN = "a1B2c3D4e5F6g7H8"
UUID = "123e4567-e89b-12d3-a456-426614174000"


@pytest.mark.parametrize(
    "line",
    [
        "dpkg-query -W -f '${db:Status-Status} ${Version}' coreutils",
        "dpkg -S /usr/bin/env",
        "dpkg-vendor --query vendor",
        "apt-cache policy coreutils",
        "apt-mark showauto coreutils libc6",
        "lsb_release -a; cat /etc/debian_version",
        "lscpu | grep -v 'MHz\\|BIOS'",
        "grep -r . /sys/kernel/mm/transparent_hugepage/enabled /sys/kernel/mm/hugepages/*/nr_hugepages || true",
        "date +%Z; readlink /etc/localtime; cat /etc/timezone 2>/dev/null || true",
        "locale -a",
        "fc-list | sort; fc-match serif",
        "man -w; man -w 1 env || true",
        "tput -T xterm-256color colors",
    ],
    ids=lambda line: line.split()[0],
)
def test_a_tool_says_what_it_says_on_the_host(box, line):
    require(line.split()[0])
    inside, outside = box.sh(line), box.call("sh", "-c", line)
    assert (inside.returncode, inside.stdout, inside.stderr) == (0, outside.stdout, outside.stderr)


def test_ssh_has_the_systems_configuration(box):
    require("ssh")
    line = "ssh -TG example.test | grep -i '^sendenv\\|^hashknownhosts\\|^kexalgorithms'"
    # As whoever runs the tests, since ssh needs an account.
    assert box.out(line) == subprocess.check_output(line, shell=True, text=True)


def test_the_package_database_shows_without_mounts(box):
    require("dpkg-query")
    assert box.out("dpkg-query -W -f '${db:Status-Status}' coreutils", "-p", "low") == "installed"


def with_system_files(box, files, script, setup="true"):
    """Runs `script` inside, on a host whose folders that `files` name are the test's own."""
    for name, content in files.items():
        box.write(box.outside / name, content)
    tops = {"/".join(name.split("/")[: 2 if name.startswith("etc") else 3]) for name in files}
    if missing := [top for top in tops if not Path("/", top).is_dir()]:
        pytest.skip(f"this host has no /{missing[0]}")
    mounts = "; ".join(f"mount --bind {box.outside}/{top} /{top}" for top in tops)
    line = f'{mounts}; {setup}; exec "$0" run -- sh -c "$1"'
    done = box.call("unshare", "-m", "sh", "-ec", line, box.binary, script)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("token", [TOKEN, UUID, "glpat-aB3_xY7-kLm9_Qw2-zR5t"])
def test_apt_has_its_sources_and_lists_without_their_logins(root_box, token):
    require("apt-cache")
    files = {
        "etc/apt/sources.list": "# password: hunter2\ndeb https://me:hunter2@one.example.test/debian stable main\n",
        "etc/apt/sources.list.d/two.list": f"deb https://two.example.test/{token}/debian stable main # password: hunter2\n"
        f"deb https://two.example.test/{token}/debian bookworm-proposed-updates main\n"
        "deb https://me:hunter2/x@three.example.test/debian stable main\n",
        "etc/apt/auth.conf": "machine one.example.test login me password hunter2\n",
        "etc/apt/apt.conf.d/proxy": 'Acquire::http::Proxy "http://me:hunter2@proxy";\nAPT::Install-Suggests "1";\n',
        "var/lib/apt/lists/one.example.test_debian_dists_stable_Release": "Suite: stable\n",
        f"var/lib/apt/lists/two.example.test_{token.replace('_', '%5f')}_debian_dists_stable_Release": "Suite: stable\n",
    }
    script = "grep -r '' /etc/apt /var/lib/apt; apt-cache policy coreutils >/dev/null && apt-config dump | grep Sugg"
    seen = with_system_files(root_box, files, script)
    assert "hunter2" not in seen and token[-4:] not in seen and token[:9] not in seen
    for kept in "https://one.example.test/debian", "one.example.test_debian", "bookworm-proposed-updates", 'Install-Suggests "1"':
        assert kept in seen


def test_ssh_reads_its_includes_and_known_hosts_but_no_secret_shows(root_box):
    require("ssh")
    elsewhere = root_box.write(root_box.outside / "more.conf", "Host far\n Port 2202\n")
    root_box.write(root_box.outside / "etc/ssh/ssh_config.d/closed.conf", "# hunter2\n", 0o600)
    files = {
        "etc/ssh/ssh_config": "Include ssh_config.d/*.conf\nInclude /etc/ssh/ssh_host_*\n",
        "etc/ssh/ssh_config.d/a.conf": f"Include {elsewhere}\nHost near\n Port 2201 # hunter2\n SetEnv A=hunter2\n"
        ' ProxyCommand connect -P hunter2\nMatch host far exec "check hunter2"\n User mistaken\n',
        "etc/ssh/ssh_known_hosts": "near ssh-ed25519 AAAA\n",
        "etc/ssh/ssh_host_ed25519_key": KEY,
        "etc/ssh/sshd_config": "# hunter2\n",
    }
    seen = with_system_files(root_box, files, "ssh -TG near && ssh -TG far && grep -r '' /etc/ssh")
    assert "port 2201" in seen and "port 2202" in seen and "near ssh-ed25519" in seen
    assert "hunter2" not in seen and "user mistaken" not in seen


def test_the_cache_that_yarn_keeps_for_root_among_the_system_folders_is_hidden(root_box):
    files = {"usr/local/share/.cache/yarn/v6/a": "hunter2\n", "usr/local/share/other": "open\n"}
    assert with_system_files(root_box, files, "grep -rh . /usr/local/share") == "open\n"


def test_the_time_zone_keeps_the_name_that_the_host_gave_it(root_box):
    zone = Path("/usr/share/zoneinfo/US/Eastern")
    if not zone.is_symlink():
        pytest.skip("this host has no zone that is a link")
    etc = root_box.folder(root_box.outside / "etc")
    shutil.copy("/etc/ld.so.cache", etc)
    os.symlink(zone, etc / "localtime")
    line = f'mount --bind {etc} /etc; exec "$0" run -- sh -c "readlink /etc/localtime; date -d @0 +%Z"'
    assert root_box.call("unshare", "-m", "sh", "-ec", line, root_box.binary).stdout == f"{zone}\nEST\n"


@pytest.mark.parametrize("profile", ["high", "low"])
def test_the_callers_certificates_come_along_without_a_key(box, profile):
    bundle = box.write(box.home / "corp.pem", KEY + CERTIFICATE)
    box.write(box.home / "certs/0123abcd.0", CERTIFICATE)
    box.write(box.home / "certs/server.key", KEY)
    env = {"NODE_EXTRA_CA_CERTS": str(bundle), "SSL_CERT_DIR": f"{box.home}/certs", "PIP_CERT": "/no/such"}
    script = 'cat "$NODE_EXTRA_CA_CERTS" "$SSL_CERT_DIR/0123abcd.0"; test ! -e "$SSL_CERT_DIR/server.key" -a -z "$PIP_CERT"'
    assert box.out(script, "-p", profile, env=env) == CERTIFICATE * 2


def test_a_variable_that_points_into_the_system_stays_as_it_is(box):
    assert box.out("echo $TZDIR", env={"TZDIR": "/usr/share"}) == "/usr/share\n"
    assert box.out("echo $TZDIR", env={"TZDIR": str(box.outside)}) == "\n"


def test_a_link_in_the_workspace_brings_no_certificates_from_outside(box):
    os.symlink(box.write(box.outside / "other.pem", CERTIFICATE), box.project / "ca.pem")
    assert box.out("echo $SSL_CERT_FILE", env={"SSL_CERT_FILE": f"{box.project}/ca.pem"}) == "\n"


@pytest.mark.parametrize(("entry_kind", "comes_along"), [(2, True), (1, False)], ids=["certificate", "key"])
def test_a_java_trust_store_comes_along_unless_it_holds_a_key(user_box, entry_kind, comes_along):
    entry = struct.pack(">IH1sQH5sI3s", entry_kind, 1, b"a", 0, 5, b"X.509", 3, b"DER")
    store = user_box.write(user_box.home / "trust.jks", struct.pack(">III", 0xFEEDFEED, 2, 1) + entry + bytes(20))
    env = {"JAVA_TOOL_OPTIONS": f"-Dpassword=hunter2 -Djavax.net.ssl.trustStore={store}"}
    seen = user_box.out('echo $JAVA_TOOL_OPTIONS; grep -ao DER "${JAVA_TOOL_OPTIONS#*=}" || true', env=env)
    assert ("DER" in seen) == comes_along and "hunter2" not in seen


@pytest.mark.parametrize(
    "script",
    [
        "touch /usr/x",
        "printf 'Error: ER' >&2; sleep 0.1; echo OFS >&2; exit 1",
        "{ seq 20000; echo read-only file system; seq 20000; } >/tmp/x; cat /tmp/x >&2; exit 1",
    ],
    ids=["libc", "in two pieces", "in a burst"],
)
def test_a_failure_on_a_read_only_folder_names_the_flag(box, script):
    *_, last = box.sh(script).stderr.splitlines()
    assert last.startswith("agentbox: ") and "--rw PATH" in last


def test_the_hint_for_read_only_folders_comes_only_with_a_failure_that_mentions_one(box):
    for script in "touch /usr/x; true", "echo EROFS; exit 1":
        assert "agentbox" not in box.sh(script).stderr
    assert "--workspace-mode cow" in box.sh("touch f", "--workspace-mode", "ro").stderr
    assert box.sh("touch f", "--workspace-mode", "cow").returncode == 0
