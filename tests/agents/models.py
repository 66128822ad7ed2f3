"""Scripted stand-ins for the model services, one for each protocol.

A model takes its steps in order, one for each tool result that the conversation holds, and then says DONE.
A request that offers no shell tool is one of an agent's errands, such as naming the session, and gets a plain answer.
"""

import json
from collections import namedtuple

Read = namedtuple("Read", "path")
Edit = namedtuple("Edit", "path old new")  # one whole line
Shell = namedtuple("Shell", "line")
DONE = "The scripted task is finished."


def send_json(request, value):
    request.reply(json.dumps(value).encode(), headers=[("Content-Type", "application/json")])


def send_events(request, events):
    text = "".join((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
    request.reply(text.encode(), headers=[("Content-Type", "text/event-stream")])


class Model:
    """An `app` for network_lab.Site. It leaves alone the requests that are not of its protocol."""

    def __init__(self, steps):
        self.steps = steps
        self.requests = []  # those of the conversation, with their headers and bodies
        self.results = []  # what the agent's tools gave, as text

    def next_step(self, request, results):
        self.requests.append((request.headers, request.body.decode()))
        self.results = [r if isinstance(r, str) else json.dumps(r) for r in results]
        return self.steps[len(results)] if len(results) < len(self.steps) else None


class Messages(Model):
    """Anthropic's Messages API, with the tools of Claude Code or of opencode."""

    @staticmethod
    def call(step, tools):
        is_claude = "Bash" in tools
        match step:
            case Shell(line):
                return "Bash" if is_claude else "bash", {"command": line, "description": "Run a command"}
            case Read(path):
                return ("Read", {"file_path": str(path)}) if is_claude else ("read", {"filePath": str(path)})
            case Edit(path, old, new) if is_claude:
                return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}
            case Edit(path, old, new):
                return "edit", {"filePath": str(path), "oldString": old, "newString": new}

    def __call__(self, request):
        if not request.path.split("?")[0].endswith("/messages"):
            return False
        body = json.loads(request.body)
        tools = {tool.get("name") for tool in body.get("tools", [])}
        blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
        results = [b.get("content", "") for b in blocks if b["type"] == "tool_result"]
        is_task = bool(tools & {"Bash", "bash"})
        if step := is_task and self.next_step(request, results):
            name, arguments = self.call(step, tools)
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        else:
            block = {"type": "text", "text": ""}
            delta, reason = {"type": "text_delta", "text": DONE if is_task else "ok"}, "end_turn"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        if not body.get("stream"):
            send_json(request, {**message, "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"})
            return True
        events = [
            {"type": "message_start", "message": {**message, "content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
        send_events(request, events)
        return True


class Responses(Model):
    """OpenAI's Responses API, with the tools of Codex. It declines the WebSocket, and Codex then uses HTTP."""

    @staticmethod
    def line(step):
        match step:
            case Shell(line):
                return line
            case Read(path):
                return f"cat {path}"
            case Edit(path, old, new):
                return f"apply_patch <<'END'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nEND"

    def __call__(self, request):
        if not request.path.split("?")[0].endswith("/responses"):
            return False
        if request.command != "POST":
            request.reply(b"", 426)
            return True
        results = [i["output"] for i in json.loads(request.body)["input"] if i.get("type", "").endswith("_call_output")]
        is_task = b"exec_command" in request.body
        if step := is_task and self.next_step(request, results):
            arguments = json.dumps({"cmd": self.line(step), "yield_time_ms": 30000})
            item = {"type": "function_call", "call_id": f"call_{len(results)}", "name": "exec_command", "arguments": arguments}
        else:
            content = [{"type": "output_text", "text": DONE if is_task else "ok"}]
            item = {"type": "message", "role": "assistant", "id": "msg_1", "content": content}
        response = {"id": f"resp_{len(results)}", "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
        events = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
        send_events(request, events)
        return True


class GenerateContent(Model):
    """Google's Gemini API, with the tools of Gemini CLI."""

    @staticmethod
    def call(step):
        match step:
            case Shell(line):
                return {"name": "run_shell_command", "args": {"command": line}}
            case Read(path):
                return {"name": "read_file", "args": {"file_path": str(path)}}
            case Edit(path, old, new):
                arguments = {"file_path": str(path), "old_string": old, "new_string": new, "instruction": "Fix it"}
                return {"name": "replace", "args": arguments}

    def __call__(self, request):
        if "generatecontent" not in request.path.lower():
            return False
        parts = [part for content in json.loads(request.body)["contents"] for part in content["parts"]]
        results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        is_task = b'"name":"run_shell_command"' in request.body
        if step := is_task and self.next_step(request, results):
            part = {"functionCall": self.call(step)}
        else:
            # The errands choose a model, or ask whose turn it is.
            errand = {"complexity_reasoning": "", "complexity_score": 1, "reasoning": "", "next_speaker": "user"}
            part = {"text": DONE if is_task else json.dumps(errand)}
        answer = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        }
        if "stream" in request.path:
            send_events(request, [answer])
        else:
            send_json(request, answer)
        return True
