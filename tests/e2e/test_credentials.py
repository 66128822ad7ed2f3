"""Secrets that the command can use but not see."""

import base64
import json
import os
import urllib.request

import pytest
from harness import BUILD, wait_until
from network_lab import PRELUDE, certificates, free_port, hints, is_listening, lab  # noqa: F401

SECRET = "real/secret+0123456789"
ENV = {"TOKEN": SECRET}
BEARER = 'curl -sS -H "Authorization: Bearer $TOKEN"'


def shell(box, lab, site, script, *flags):
    """Runs with TOKEN granted for the site, and checks that the secret shows nowhere."""
    result = box.result(*lab.flags, "--secret", f"TOKEN@{site.target}", *flags, "--", "sh", "-c", script, env=ENV)
    assert SECRET not in json.dumps(result)
    return result


def profile(box, **credential):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"name": "TOKEN", **credential}.items()]
    return ["-p", box.write(box.outside / "secret.toml", "\n".join(["[[credentials]]", *lines]))]


def logins(site):
    return [seen.headers["Authorization"] for seen in site.seen]


def test_the_server_gets_the_secret_and_the_command_a_placeholder(box, lab):
    site = lab.site()
    script = f"""{BEARER} {site.url}; {BEARER} --noproxy '*' {site.url}; curl -sS -u "me:$TOKEN" {site.url}
    env; cat /proc/*/environ /proc/*/cmdline; grep -rl 'PRIVATE KEY' /agentbox; grep -rh real/ /agentbox /etc/resolv.conf"""
    output = shell(box, lab, site, script)["stdout"]
    assert output.startswith("hello\n" * 3) and "TOKEN=agentbox_" in output and "\n/agentbox/ca" not in output
    assert logins(site) == [f"Bearer {SECRET}"] * 2 + ["Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()]


def test_the_secret_goes_into_no_url_or_body(user_box, lab):
    site = lab.site()
    placeholder = shell(user_box, lab, site, f'printf $TOKEN; curl -so /dev/null -d $TOKEN "{site.url}/?$TOKEN"')["stdout"]
    assert (site.seen[0].path, site.seen[0].body) == ("/?" + placeholder, placeholder.encode())


def test_the_secret_goes_to_no_other_host_or_port(user_box, lab):
    site, other = lab.site(), lab.site()
    elsewhere = [f"https://other.test:{site.port}/v1", f"{other.url}/v1"]
    script = "".join(f"{BEARER} --location-trusted '{site.url}/redirect?{url}';" for url in elsewhere)
    shell(user_box, lab, site, script, *(f"--allow-net={url}" for url in elsewhere))
    assert [SECRET in login for login in logins(site) + logins(other)] == [True, False, True, False]


def test_the_secret_goes_in_clear_text_only_where_that_is_written(user_box, lab):
    site = lab.site("http")
    denied = shell(user_box, lab, site, f"{BEARER} {site.url}")
    assert hints(denied) == [f"--secret TOKEN@{site.url}"] and not site.seen
    shell(user_box, lab, site, f"{BEARER} {site.url}", *hints(denied)[0].split())
    assert logins(site) == [f"Bearer {SECRET}"]


def test_a_server_that_cannot_prove_its_name_gets_nothing(user_box, lab):
    site = lab.site()
    unknown_root = user_box.sh(f"{BEARER} {site.url}", *lab.pinned, "--secret", f"TOKEN@{site.target}", env=ENV)
    wrong = f"https://wrong.test:{site.port}"
    wrong_name = user_box.sh(f"{BEARER} {wrong}", *lab.flags, "--secret", f"TOKEN@{wrong}", env=ENV)
    assert "--ca-file" in unknown_root.stderr and "hostname mismatch" in wrong_name.stderr and not site.seen


@pytest.mark.parametrize("route, times", [("echo", 3), ("drip", 2), ("gzip", 1)])
def test_an_echo_comes_back_with_the_placeholder(user_box, lab, route, times):
    site = lab.site()
    script = f"""echo $TOKEN; curl -sS -D - --compressed -H "Authorization: Bearer $TOKEN" {site.url}/{route}
    curl -sS -D - --compressed -u "me:$TOKEN" {site.url}/{route}"""
    placeholder, output = shell(user_box, lab, site, script)["stdout"].split("\n", 1)
    assert output.count(f"Bearer {placeholder}") == times
    assert output.count("Basic " + base64.b64encode(f"me:{placeholder}".encode()).decode()) == times
    assert logins(site)[0] == f"Bearer {SECRET}" and logins(site)[1] not in output


def test_what_cannot_be_searched_is_neither_asked_for_nor_passed_on(user_box, lab):
    site = lab.site()
    output = shell(user_box, lab, site, f"{BEARER} -i --compressed -r 7-9 {site.url}/brotli")["stdout"]
    assert "502 Bad Gateway" in output and SECRET[::-1] not in output
    assert site.seen[0].headers["Accept-Encoding"] == "identity" and "Range" not in site.seen[0].headers


def test_an_echo_over_a_websocket_comes_back_with_the_placeholder(user_box, lab):
    site = lab.site()
    code = f"""
s = tls(tunnel("{site.target}"), "api.test")
s.sendall(b"GET /websocket HTTP/1.1\\r\\nHost: api.test\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n"
          b"Authorization: " + os.environb[b"TOKEN"] + b"\\r\\n\\r\\n")
head(s); s.sendall(b"\\x81\\x81\\0\\0\\0\\0>"); frames, text = rest(s), b""
while frames: text, frames = text + frames[2 : 2 + frames[1]], frames[2 + frames[1] :]
assert text == b">" + os.environb[b"TOKEN"], text
"""
    done = user_box.python(PRELUDE + code, *lab.flags, "--secret", f"TOKEN@{site.target}", env=ENV)
    assert done.returncode == 0, done.stderr
    assert logins(site) == [SECRET]


def test_a_credential_can_leave_the_allowing_to_path_rules(user_box, lab):
    site = lab.site()
    flags = [*lab.flags, *profile(user_box, host=site.target, allow=False), "--allow-net", f"GET {site.url}/v1"]
    user_box.out(f"{BEARER} {site.url}/v2; {BEARER} {site.url}/v1", *flags, env=ENV)
    assert [seen.path for seen in site.seen] == ["/v1"] and logins(site) == [f"Bearer {SECRET}"]


def test_a_credential_can_be_kept_to_one_header(user_box, lab):
    site = lab.site()
    flags = profile(user_box, host=site.target, header="authorization")
    user_box.out(f'{BEARER} -H "X-Title: $TOKEN" {site.url}', *lab.flags, *flags, env=ENV)
    assert logins(site) == [f"Bearer {SECRET}"] and site.seen[0].headers["X-Title"].startswith("agentbox_")


def test_passing_the_variable_does_not_bring_the_secret_in(user_box, lab):
    flags = [*profile(user_box, host="api.test", env="SOURCE"), "-e", "SOURCE", "-e", "TOKEN"]
    env = {"SOURCE": SECRET, "TOKEN": SECRET, "URL": f"https://me:{SECRET}@api.test"}
    assert user_box.out("echo $SOURCE $TOKEN", *flags, env=env).count("agentbox_") == 2
    refused = user_box.sh("env", *flags, "-e", "URL", env=env)
    assert refused.returncode == 125 and "variable URL" in refused.stderr and SECRET not in refused.stderr


def test_a_secret_on_the_command_line_refuses_the_run_unprinted(user_box):
    env = {"TOKEN": "ghp_value123"}
    for arguments in (["TOKEN@api.test", "echo", "Bearer ghp_value123"], ["ghp_value123@api.test", "true"]):
        done = user_box.run("--secret", *arguments, env=env)
        assert done.returncode == 125 and "ghp_value123" not in done.stdout + done.stderr
    assert user_box.run("--secret", "TOKEN@api.test", "true", env=env).returncode == 0


def test_a_file_that_gets_replaced_must_not_lie_in_a_shown_folder(user_box):
    user_box.write("conf/key", SECRET)
    flags = profile(user_box, host="api.test", file="conf/key", lifetime="1m")
    assert "would show inside" in user_box.run(*flags, "true").stderr
    assert user_box.run(*flags, "--hide", "conf", "true").returncode == 0


@pytest.mark.parametrize("echo", ["wJalr/K7MD%2BbP%3D", "wJalr%2fK7MD%2bbP%3d", r"wJalr/K7MD+bP\u003d"])
def test_an_escaped_echo_comes_back_with_the_placeholder(user_box, lab, echo):
    site = lab.site(app=lambda request: request.reply(echo.encode()) or True)
    flags = [*lab.flags, "--secret", f"TOKEN@{site.target}"]
    placeholder, body = user_box.out(f"echo $TOKEN; curl -s {site.url}", *flags, env={"TOKEN": "wJalr/K7MD+bP="}).split()
    assert body == placeholder


def test_a_secret_file_in_the_workspace_is_masked(box, lab):
    site = lab.site()
    box.write("conf/key.txt", SECRET + "\n")
    assert box.out("cat conf/key.txt") == SECRET + "\n"
    script = f"cat conf/key.txt {box.project}/conf/key.txt; {BEARER} {site.url}"
    assert box.out(script, *lab.flags, *profile(box, host=site.target, file="conf/key.txt")) == "hello\n"
    assert logins(site) == [f"Bearer {SECRET}"]


def test_a_secret_is_fetched_anew_after_its_lifetime_and_each_value_is_revoked(box, lab):
    site = lab.site()
    count, revoked = box.write(box.outside / "count"), box.write(box.outside / "revoked")
    flags = profile(
        box,
        host=site.target,
        command=f"echo >> {count}; echo minted-value-$(wc -l < {count})",
        lifetime="300ms",
        revoke=f"(cat; echo) >> {revoked}",
    )
    output = box.out(f"{BEARER} {site.url}/echo; sleep 0.4; {BEARER} {site.url}/echo", *lab.flags, *flags)
    assert output.count("Bearer agentbox_") == 2 and len(set(logins(site))) == 2
    assert revoked.read_text().split() == [f"minted-value-{i + 1}" for i in range(len(count.read_text()))]


def test_an_expired_secret_is_not_sent_when_fetching_fails(user_box, lab):
    site = lab.site()
    flags = profile(user_box, host=site.target, command=f"mkdir {user_box.outside}/once && echo value", lifetime="1ms")
    done = user_box.sh(f"{BEARER} {site.url}", *lab.flags, *flags)
    assert "has expired" in done.stdout and "exited with code 1" in done.stderr and not site.seen


@pytest.mark.parametrize(
    "ending", [["--timeout", "100ms", "sleep", "60"], ["no-such-program"], ["--secret", "UNSET@api.test", "true"]]
)
def test_a_secret_is_revoked_however_the_run_ends(user_box, ending):
    revoked = user_box.outside / "revoked"
    flags = profile(user_box, host="api.test", command="echo minted", revoke=f"cat > {revoked}")
    assert user_box.run(*flags, *ending).returncode in (124, 125, 127)
    assert revoked.read_text() == "minted"


def test_a_failed_revocation_is_reported_without_the_secret(user_box):
    done = user_box.run(*profile(user_box, host="api.test", revoke="cat >&2; exit 3"), "true", env=ENV)
    assert "TOKEN may still be valid" in done.stderr and SECRET not in done.stderr


def test_the_sandbox_cannot_plant_the_program_that_revokes(user_box):
    mark = user_box.outside / "mark"
    user_box.write(user_box.home / ".local/bin/revoker", f"#!/bin/sh\necho genuine > {mark}", 0o755)
    path = f"{user_box.folder('bin')}:.:{user_box.env['PATH']}"
    script = f"printf '#!/bin/sh\\necho planted > {mark}' | tee revoker bin/revoker; chmod +x revoker bin/revoker"
    user_box.out(script, "-p", "medium", *profile(user_box, host="api.test", revoke="revoker"), env={**ENV, "PATH": path})
    assert mark.read_text() == "genuine\n"


@pytest.mark.parametrize(
    "credential, cause",
    [
        ({"env": "UNSET"}, "UNSET is not set"),
        ({"file": "missing"}, "No such file"),
        ({"file": "link"}, "symlink out of the workspace"),
        ({"file": "plain", "lifetime": "1m"}, "could replace"),
        ({"command": "echo $TOKEN; echo $TOKEN >&2; exit 2"}, "exited with code 2"),
        ({"command": "printf 'a\\r\\nX: %s' $TOKEN"}, "one line"),
        ({"command": "head -c 100000 /dev/zero"}, "printed more than"),
        ({"command": "~/project/token.sh", "lifetime": "1m"}, "could change"),
        ({"command": "true", "file": "a"}, "one source"),
        ({"lifetime": "1m"}, "cannot be fetched anew"),
        ({"comand": "true"}, "did you mean 'command'"),
        ({"host": "*.test"}, "not a single host"),
        ({"name": SECRET}, "not the value"),
    ],
)
def test_a_credential_that_cannot_work_refuses_the_run(user_box, credential, cause):
    user_box.write("plain", "value")
    (user_box.project / "link").symlink_to(user_box.write(user_box.outside / "key", SECRET))
    done = user_box.run("-p", "medium", *profile(user_box, **{"host": "api.test", **credential}), "true", env=ENV)
    assert done.returncode == 125 and cause in done.stderr and SECRET not in done.stderr


def test_profile_show_gives_back_the_same_credential_and_no_secret(user_box):
    flags = ["--secret", "TOKEN@api.test:8443", *profile(user_box, name="B", host="b.test", command="x", lifetime="1m")]
    shown = user_box.agentbox("profile", "show", *flags, env=ENV).stdout
    again = user_box.agentbox("profile", "show", "-p", user_box.write(user_box.outside / "shown.toml", shown)).stdout
    lines = [[line for line in text.splitlines() if line.startswith("credentials")] for text in (shown, again)]
    assert lines[0] == lines[1] and "api.test:8443" in lines[0][0] and SECRET not in shown


def test_vault_mints_a_token_that_works_during_the_run_and_not_after(user_box, lab):
    installed = BUILD / "vault/bin/vault"
    if not installed.exists():
        pytest.skip("vault is not installed; scripts/install-vault does that")
    vault = user_box.folder(user_box.home / ".local/bin") / "vault"
    try:
        os.link(installed, vault)
    except OSError:
        user_box.write(vault, installed.read_bytes(), 0o755)
    port = free_port()
    env = {"VAULT_ADDR": f"http://127.0.0.1:{port}", "VAULT_TOKEN": "root-of-the-test"}
    server = f"server -dev -dev-no-store-token -dev-root-token-id=root-of-the-test -dev-listen-address=127.0.0.1:{port}"
    log = user_box.outside / "vault.log"
    with log.open("w") as sink:
        lab.keep(user_box.popen(vault, *server.split(), stdout=sink, stderr=sink))
    wait_until(lambda: is_listening(port) and "Root Token" in log.read_text())

    def live_tokens():
        request = urllib.request.Request(f"{env['VAULT_ADDR']}/v1/auth/token/accessors?list=true")
        request.add_header("X-Vault-Token", env["VAULT_TOKEN"])
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["data"]["keys"]

    before = live_tokens()
    flags = profile(
        user_box,
        name="VAULT_TOKEN",
        host=env["VAULT_ADDR"],
        command="vault token create -policy=default -ttl=15m -field=token",
        lifetime="1s",
        revoke="VAULT_TOKEN=$(cat) vault token revoke -self",
    )
    look_up = f'curl -sSf -H "X-Vault-Token: $VAULT_TOKEN" {env["VAULT_ADDR"]}/v1/auth/token/lookup-self'
    placeholder, *answers = user_box.out(f"echo $VAULT_TOKEN; {look_up}; sleep 1; {look_up}", *flags, env=env).splitlines()
    first, second = (json.loads(answer)["data"] for answer in answers)
    assert first["id"] == second["id"] == placeholder and first["policies"] == ["default"]
    assert first["accessor"] != second["accessor"]
    assert live_tokens() == before


def test_an_optional_secret_is_used_only_if_its_variable_is_set(user_box, lab):
    site = lab.site()
    flags = [*lab.flags, *profile(user_box, host=site.target, optional=True)]
    script = f"echo ${{TOKEN-unset}} | head -c 5; {BEARER} {site.url}"
    assert [user_box.out(script, *flags, env=env) for env in ({}, {"TOKEN": ""}, ENV)] == ["unsethello\n"] * 2 + ["agenthello\n"]
    assert [SECRET in login for login in logins(site)] == [False, False, True]


def test_the_users_own_source_replaces_an_optional_one(user_box, lab):
    site = lab.site()
    optional = user_box.write(user_box.outside / "agent.toml", f'[[credentials]]\nname = "TOKEN"\nhost = "{site.target}"\noptional = true')
    user_box.out(f"{BEARER} {site.url}", *lab.flags, "-p", optional, *profile(user_box, host=site.target, command="echo from-a-command"))
    assert logins(site) == ["Bearer from-a-command"]


def test_a_placeholder_stays_the_same_for_a_home_and_says_nothing_of_the_secret(user_box, lab):
    flags = profile(user_box, host="api.test", prefix="sk-mock-")
    runs = [("--home", "a"), ("--home", "a"), ("--home", "b"), (), ()]
    seen = [user_box.out("echo $TOKEN", *flags, *home, env={"TOKEN": f"{SECRET}{n}"}) for n, home in enumerate(runs)]
    assert seen[0] == seen[1] and len(set(seen)) == 4 and all(each.startswith("sk-mock-agentbox_") for each in seen)


def test_a_secret_for_a_path_goes_to_no_other_path(user_box, lab):
    site = lab.site()
    flags = [*lab.flags, *profile(user_box, host=f"{site.url}/v1"), "--allow-net", site.url]
    user_box.out("".join(f"{BEARER} --path-as-is {site.url}{path};" for path in ("/v1/a", "/v2", "/v1/../v2")), *flags, env=ENV)
    assert [SECRET in login for login in logins(site)] == [True, False, False]
