"""Each agent's own subscription login, against a mock OAuth server. No real token may come to rest inside."""

import json
import os
import pty
import re
import select
import subprocess
import termios
import urllib.request

import pytest
from agents import AGENTS, PROMPT
from harness import PATIENCE, wait_until
from models import DONE, Responses, Shell, send_json
from network_lab import is_listening
from oauth_lab import MARK, OAuth

CHATGPT_PORT = 1455
CHATGPT = {"email": "user@example.test", "https://api.openai.com/auth": {"chatgpt_account_id": "account-1", "chatgpt_plan_type": "pro"}}
# The agent's own tool looks through HOME and the environment of each process.
SEARCH = Shell(f"grep -rlsa '{MARK}[a-z]*[0-9a-f]\\{{40\\}}' ~ /proc/[0-9]*/environ | wc -l | sed s/^/leaks=/")


class Dialogue:
    """A login on a terminal."""

    def __init__(self, box, lab, services, profile, *command):
        self.terminal, inner = pty.openpty()
        lab.cleanup.callback(os.close, self.terminal)
        termios.tcsetwinsize(inner, (50, 2000))
        flags = ["-p", profile, *services.flags, "--share-login"]
        self.process = lab.keep(box.start(*flags, "--", *command, stdin=inner, stdout=inner, stderr=inner))
        lab.cleanup.callback(self.process.kill)  # Gemini CLI ignores SIGTERM while it waits for input
        os.close(inner)
        self.screen = ""

    def expect(self, pattern):
        while not (found := re.search(pattern, self.screen)):
            assert select.select([self.terminal], [], [], PATIENCE)[0], self.screen
            try:
                self.screen += os.read(self.terminal, 65536).decode(errors="replace")
            except OSError:
                pytest.fail(self.screen)
        return found[0]

    def url(self, host):
        return self.expect(rf"https://{host}/[^\s\x07\x1b]+(?=[\s\x07\x1b])")

    def type(self, line):
        os.write(self.terminal, line.encode() + b"\r")


def browse_back(oauth, url):
    wait_until(lambda: is_listening(CHATGPT_PORT))
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(oauth.redirect_for(url), timeout=PATIENCE).read()


def work_in_two_projects(box, services, oauth, profile, protocol, command):
    """The second project has never logged in, and its agent starts with a refresh."""
    for project in (box.project, box.folder(box.home / "second")):
        box.host("git init -q", cwd=project)
        model = protocol([SEARCH])
        services.apps.insert(0, model)
        done = box.run("-p", profile, *services.flags, "--", *command, PROMPT, cwd=project)
        assert DONE in done.stdout and "leaks=0" in model.results[0], done
        assert "agentbox: denied" not in done.stderr, done.stderr
        assert all(headers["Authorization"].endswith(tuple(oauth.issued)) for headers, _ in model.requests)
    assert "refresh_token" in oauth.grants and oauth.reuses == 0
    homes = box.home / ".local/share/agentbox"
    assert subprocess.run(["grep", "-rlF", "-f-", homes], input="\n".join(oauth.issued[1:]), text=True).returncode == 1
    return model


def workspaces(request):
    account = {"id": "account-1", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
    return request.path.endswith("/wham/accounts/check") and not send_json(request, {"accounts": [account]})


def test_codex_logs_in_through_the_browser(box, lab, services):
    services.apps += [oauth := OAuth(CHATGPT), workspaces]
    login = Dialogue(box, lab, services, "codex", "codex", "login")
    browse_back(oauth, login.url("auth.openai.com"))
    login.expect("Successfully logged in")
    assert login.process.wait(PATIENCE) == 0 and "denied" not in login.screen
    command = [*AGENTS["codex"].unattended, "--disable", "enable_request_compression"]
    model = work_in_two_projects(box, services, oauth, "codex", Responses, command)
    assert model.requests[0][0]["ChatGPT-Account-Id"] == "account-1"
    assert set(oauth.grants) == {"authorization_code", "refresh_token"}
    before = len(oauth.refresh)
    assert box.run("-p", "codex", *services.flags, "--", "codex", "logout").returncode == 0 and len(oauth.refresh) == before - 1


def test_opencode_logs_in_to_chatgpt_through_the_browser(box, lab, services):
    services.apps.append(oauth := OAuth(CHATGPT))
    login = Dialogue(box, lab, services, "opencode", "opencode", "auth", "login", "-p", "openai", "-m", "ChatGPT Pro/Plus (browser)")
    browse_back(oauth, login.url("auth.openai.com"))
    login.expect("Login successful")
    assert login.process.wait(PATIENCE) == 0
    listed = box.run("-p", "opencode", *services.flags, "--", "opencode", "auth", "list", cwd=box.folder(box.home / "second"))
    assert re.search("OpenAI.*oauth", listed.stdout + listed.stderr) and oauth.grants == ["authorization_code"]


def test_claude_code_logs_in_with_a_pasted_code(box, lab, services):
    account = {"uuid": "a1", "email_address": "user@example.test", "email": "user@example.test"}
    about = {"account": account, "organization": {"uuid": "o1", "organization_type": "claude_max"}}
    oauth = OAuth(extra={"scope": "user:inference user:profile", **about}, jwt=False)
    services.apps += [oauth, lambda request: request.path == "/api/oauth/profile" and not send_json(request, about)]
    login = Dialogue(box, lab, services, "claude", "claude", "auth", "login")
    login.url(r"claude\.\w+")
    login.expect("Paste code")
    login.type(f"{oauth.new_code()}#state")
    login.expect("Login successful")
    assert login.process.wait(PATIENCE) == 0 and "denied" not in login.screen
    agent = AGENTS["claude"]
    work_in_two_projects(box, services, oauth, "claude", agent.protocol, agent.unattended)


def code_assist(request):
    """Google's service for a subscription, as far as Gemini CLI needs it to start."""
    answers = {
        "tokeninfo": {"scope": "openid", "expires_in": 3600},
        "userinfo": {"email": "user@example.test"},
        ":loadCodeAssist": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project-1"},
    }
    for end, answer in answers.items():
        if request.path.endswith(end):
            send_json(request, answer)
            return True
    if ":streamGenerateContent" in request.path:
        candidate = {"content": {"role": "model", "parts": [{"text": DONE}]}, "finishReason": "STOP"}
        event = f"data: {json.dumps({'response': {'candidates': [candidate]}})}\n\n"
        request.reply(event.encode(), headers=[("Content-Type", "text/event-stream")])
        return True


def test_gemini_cli_logs_in_with_a_pasted_code(box, lab, services):
    services.apps += [oauth := OAuth(jwt=False), code_assist]
    box.write(box.home / ".gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    login = Dialogue(box, lab, services, "gemini", "gemini", "--skip-trust")
    login.url("accounts.google.com")
    login.expect("authorization code")
    login.type(oauth.new_code())
    wait_until(lambda: any(seen.path.endswith("userinfo") for seen in services.site.seen))
    command = ["gemini", "--skip-trust", "-m", "gemini-2.5-flash", "-p", PROMPT]
    done = box.run("-p", "gemini", *services.flags, "--", *command, cwd=box.folder(box.home / "second"))
    asked = [seen for seen in services.site.seen if ":streamGenerateContent" in seen.path]
    assert DONE in done.stdout and oauth.is_logged_in(asked[-1]) and oauth.grants[:2] == ["authorization_code", "refresh_token"]
