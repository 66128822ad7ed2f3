"""The four agents, a task for them, and one server that answers for every host that they call."""

import socket
import ssl
import subprocess
from collections import namedtuple

import pytest
from harness import BUILD, SYSTEM_PATH
from models import Edit, GenerateContent, Messages, Read, Responses, Shell

PROGRAMS = (BUILD / "agents/node_modules/.bin").resolve()
KEY = "real-key-0123456789-abcdefghij"
PROMPT = "Fix the failing test"

# `unattended` runs one prompt, which comes last, and asks no question.
Agent = namedtuple("Agent", "name protocol host key_variable unattended")
AGENTS = {
    agent.name: agent
    for agent in [
        Agent("claude", Messages, "api.anthropic.com", "ANTHROPIC_API_KEY", "claude --allowedTools Bash,Edit -p".split()),
        Agent("codex", Responses, "api.openai.com", "CODEX_API_KEY", "codex exec".split()),
        Agent("gemini", GenerateContent, "generativelanguage.googleapis.com", "GEMINI_API_KEY", "gemini --yolo --skip-trust -p".split()),
        Agent("opencode", Messages, "api.anthropic.com", "ANTHROPIC_API_KEY", "opencode run -m anthropic/claude-sonnet-4-5".split()),
    ]
}
DOMAINS = "anthropic.com claude.ai claude.com openai.com chatgpt.com googleapis.com google.com opencode.ai npmjs.org".split()


def require_private_network():
    """An agent calls its maker's hosts by default, so it must have no way out."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests need a network with only loopback; start them with scripts/test-agents", 2)


def make_task(box):
    """A repository whose test fails, and the steps that mend it. The last one prints PASSED-5."""
    code = box.write("calc.py", "def add(a, b):\n    return a - b\n")
    box.write("test_calc.py", "from calc import add\nassert add(2, 3) == 5\nprint(f'PASSED-{add(2, 3)}')\n")
    box.write(box.home / ".gitconfig", "[user]\nname = Tester\nemail = tester@example.test\n")
    box.host("git init -q -b main; git add .; git commit -qm start")
    return [Read(code), Edit(code, "    return a - b", "    return a + b"), Shell("python3 -B test_calc.py")]


class Services:
    """Listens on port 443 of loopback under the real names. Each of `apps` may answer, and the rest get 404.

    `flags` lead a sandbox here. An agent on the host takes `url` as its base URL instead, over plain HTTP.
    """

    def __init__(self, lab, folder):
        names = ",".join(f"DNS:{domain},DNS:*.{domain}" for domain in DOMAINS)
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=services "
            f"-keyout {folder}/key.pem -out {folder}/services.pem -CA ca.pem -CAkey ca.key "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}"
        )
        subprocess.run(command.split(), cwd=lab.certificates, check=True, capture_output=True)
        self.apps = []
        self.site = lab.site(app=self.answer, address=("127.0.0.1", 443))
        self.site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.site.tls.load_cert_chain(folder / "services.pem", folder / "key.pem")
        self.url = f"http://127.0.0.1:{lab.site('http', app=self.answer).port}"
        pins = [f"--resolve={prefix}{domain}=127.0.0.1" for domain in DOMAINS for prefix in ("", "*.")]
        self.flags = [*lab.dns_only, *pins, "--ca-file", str(lab.ca)]

    def answer(self, request):
        if not any(app(request) for app in self.apps):
            request.reply(b"{}", 404)
        return True

    def model(self, agent, steps):
        """Takes the place of any earlier model."""
        self.apps = [agent.protocol(steps), *(app for app in self.apps if not isinstance(app, agent.protocol))]
        return self.apps[0]


def put_agents_on_path(box):
    box.env["PATH"] = f"{box.home}/.local/bin:{PROGRAMS}:{SYSTEM_PATH}"
