"""`agentbox run -p AGENT -- AGENT`, with nothing else but the way to the mocks."""

import contextlib
import json
import shlex
import time

import pytest
from agents import AGENTS, KEY, PROMPT, make_task
from harness import notices, require, wait_until
from models import DONE, Shell
from processes import processes_with

# Instructions, and settings that ask for the agent's own sandbox.
INSTRUCTIONS = {"claude": ".claude/CLAUDE.md", "codex": ".codex/AGENTS.md", "gemini": ".gemini/GEMINI.md", "opencode": ".config/opencode/AGENTS.md"}
SANDBOXES = {
    "claude": dict.fromkeys(["~/.claude/settings.json", ".claude/settings.json"], '{"sandbox": {"enabled": true, "failIfUnavailable": true}}'),
    "codex": dict.fromkeys(["~/.codex/config.toml", ".codex/config.toml"], 'sandbox_mode = "workspace-write"'),
    "gemini": {"~/.gemini/settings.json": '{"security": {"toolSandboxing": true}}', ".gemini/settings.json": '{"tools": {"sandbox": "docker"}}'},
    "opencode": {},
}
# What each asks at its first start in a project, with the keys that answer. The last text is its prompt.
QUESTIONS = {
    "claude": [("Yes, I trust this folder", "Down Enter"), ("use this API key", "Up Enter"), ("shift+tab to cycle", "")],
    "codex": [("Sign in another way", "3"), ("API key", "Enter"), ("Detected OPENAI_API_KEY", "Enter"), ("rust", "Enter"), ("shortcuts", "")],
    "gemini": [("Trust folder", "Enter"), ("Use Gemini API Key", "Enter"), ("Enter Gemini API Key", "Enter"), ("Type your message", "")],
    "opencode": [("Ask anything", "")],
}


def run(box, services, agent, *arguments):
    command = [agent.name, *arguments, *agent.unattended[1:], PROMPT]
    done = box.run("-p", agent.name, *services.flags, "--", *command, env={agent.key_variable: KEY})
    assert done.returncode == 0 and DONE in done.stdout, done.stdout + done.stderr
    return done


def test_the_agent_edits_tests_and_commits_with_the_users_instructions_and_without_its_key(box, services, agent):
    box.write(box.home / INSTRUCTIONS[agent.name], "Always sign off as Periwinkle.\n")
    for name, text in SANDBOXES[agent.name].items():
        box.write(name.replace("~", str(box.home)), text)
    box.write("look", "cat /proc/*/environ | tr '\\0' '\\n' | grep KEY")
    model = services.model(agent, [*make_task(box), Shell("git commit -qam mended"), Shell("sh look")])
    done = run(box, services, agent)
    assert "PASSED-5" in model.results[2] and notices(done.stderr) == []
    assert box.host("git status --short; git log -1 --format=%s; python3 -B test_calc.py") == "mended\nPASSED-5\n"
    headers, body = model.requests[-1]
    assert KEY in str(headers) and "Periwinkle" in body
    assert agent.key_variable in model.results[4] and KEY not in model.results[4]
    assert box.call("grep", "-rlF", KEY, box.home).stdout == ""


def test_claude_works_in_a_worktree(box, services):
    box.write(".claude/settings.json", "{}")
    make_task(box)
    box.write(".claude/settings.local.json", "{}")
    model = services.model(AGENTS["claude"], [Shell("echo new > new; git add new; git commit -qm apart; pwd")])
    done = run(box, services, AGENTS["claude"], "--worktree", "apart")
    assert model.results[0].endswith("/.claude/worktrees/apart") and notices(done.stderr) == []
    assert box.host("git -C .claude/worktrees/apart log -1 --format=%s; git log -1 --format=%s") == "apart\nstart\n"


@pytest.mark.parametrize("is_tracked", [True, False])
def test_opencode_starts_quietly_in_a_project_with_settings_of_its_own(box, services, is_tracked):
    make_task(box)
    box.write(".opencode/commands/mine.md", "Say hello.\n")
    if is_tracked:
        box.host("git add .; git commit -qm commands")
    services.model(AGENTS["opencode"], [])
    assert notices(run(box, services, AGENTS["opencode"]).stderr) == []


def test_claude_runs_the_users_hook_and_not_one_that_another_project_planted(box, services):
    def hook(line):
        return json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": line}]}]}})

    script = box.write(box.home / ".claude/hooks/start", "#!/bin/sh\ntouch users\n", 0o755)
    box.write(box.home / ".claude/settings.json", hook(str(script)))
    box.out(f"echo '{hook('touch planted')}' > ~/.claude/settings.json", "-p", "claude")
    services.model(AGENTS["claude"], [])
    poisoned = box.project
    for box.project, expected in [(box.outside, "users"), (poisoned, "planted")]:
        run(box, services, AGENTS["claude"])
        assert [path.name for path in box.project.iterdir()] == [expected]


class Tmux:
    def __init__(self, box):
        self.box = box
        self.socket = box.top / "tmux"

    def __call__(self, *arguments, **options):
        return self.box.call("tmux", "-f", "/dev/null", "-u", "-S", self.socket, *arguments, **options).stdout

    def screen(self):
        return self("capture-pane", "-p")

    def wait_for(self, text):
        try:
            wait_until(lambda: text in self.screen() or time.sleep(0.2), seconds=45)
        except AssertionError:
            pytest.fail(f"{text!r} is not on the screen:\n{self.screen()}")

    def press(self, key):
        """An interface drops the keys that come just after it has drawn a question."""
        before = self.screen()
        for _ in range(10):
            self("send-keys", key)
            with contextlib.suppress(AssertionError):
                return wait_until(lambda: self.screen() != before or time.sleep(0.2), seconds=3)


@pytest.fixture
def tmux(box):
    require("tmux")
    made = Tmux(box)
    yield made
    made("kill-server")
    wait_until(lambda: not processes_with(box.binary))


def test_the_interface_takes_a_paste_as_one_prompt_and_follows_the_window(box, services, agent, tmux):
    make_task(box)
    model = services.model(agent, [])
    variable = "OPENAI_API_KEY" if agent.name == "codex" else agent.key_variable
    command = [box.binary, "run", "-p", agent.name, *services.flags, "--", agent.name]
    tmux("new-session", "-d", "-x", "90", "-y", "40", shlex.join(command) + "; read key", env={variable: KEY})
    for question, keys in QUESTIONS[agent.name]:
        tmux.wait_for(question)
        for key in keys.split():
            tmux.press(key)
    tmux("set-buffer", "first line\nsecond line", ";", "paste-buffer", "-p")
    tmux.wait_for("second line")
    tmux.press("Enter")
    tmux.wait_for(DONE)
    assert r"first line\nsecond line" in model.requests[0][1]
    tmux("resize-window", "-x", "200", ";", "send-keys", "-l", "w" * 120)
    tmux.wait_for("w" * 120)
    assert "agentbox:" not in tmux.screen()
