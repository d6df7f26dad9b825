"""A scripted model server on loopback: Anthropic Messages, OpenAI Responses, Chat Completions and Gemini.

    with ModelServer([{"write": ["a.txt", "hi\\n"]}, {"shell": "cat a.txt"}, {"text": "Done."}]) as server:
        ...  # point a client at server.url (Anthropic, Gemini) or server.url + "/v1" (OpenAI)
    server.requests, server.usage

Each request that offers tools takes the next step, and the last step repeats. A step is a dict, or a function
from the Request to a dict:

    {"text": s}                          the model's words; may go with any of the next four
    {"tool": name, "input": {...}}       one tool call; an input that is a string is sent as it is
    {"shell": command, "extra": {...}}   a call to whichever shell tool the client offered
    {"write": [path, text]}              the same for its file tool
    {"calls": [step, ...]}               several of those three in one reply
    {"status": 429, "body": {...}}       an HTTP error
    {"sse_error": {...}}, {"cut": True}  a stream that fails, or ends, after its first event

Any step may add "headers", "stop" (the stop reason), "tokens" (fresh input tokens) and "hang" (seconds before the
reply). A request with no tools (a title, a router) gets a free side answer, unless the next step has "all".
The n-th reply uses 1000n fresh input tokens, 100n cached ones and 10n of output.
"""

import json
import shlex
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from onward.core.values import Usage

Json = dict[str, Any]


@dataclass
class Request:
    path: str
    body: Json
    headers: dict[str, str]
    step: Json = field(default_factory=dict)  # what it was answered with

    @property
    def tools(self) -> list[str]:
        inline = [item for item in self.body.get("input") or [] if isinstance(item, dict)]
        return [name for holder in (self.body, *inline) for name in _tool_names(holder.get("tools"))]

    @property
    def text(self) -> str:
        """Every string of the conversation so far: the prompt, the tool calls and their results."""
        return "\n".join(_strings([self.body.get(key) for key in ("messages", "input", "contents")]))


Step = Json | Callable[[Request], Json]


@dataclass
class Answer:
    number: int
    step: Json
    text: str | None
    calls: list[tuple[str, str, Json | str]]  # id, tool, input
    usage: Usage


class ModelServer:
    def __init__(self, script: Iterable[Step]) -> None:
        self.script = list(script)
        self.requests: list[Request] = []
        self.usage = Usage()  # the total of every whole reply
        self.closing = threading.Event()
        self._taken = self._answered = 0
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self._http.faults:
            raise self._http.faults[0]

    def answer(self, request: Request) -> Answer:
        with self._lock:
            self.requests.append(request)
            number, usage = len(self.requests), Usage()
            step = self.script[min(self._taken, len(self.script) - 1)]
            if request.tools or (isinstance(step, dict) and step.get("all")):
                self._taken += 1
                step = step(request) if callable(step) else step
                if not step.keys() & {"status", "sse_error", "cut"}:
                    n = self._answered = self._answered + 1
                    usage = Usage(step.get("tokens", 1000 * n), 100 * n, 10 * n)
                    self.usage += usage
            else:
                step = {"text": "Side answer.", "side": True}
            request.step = step
        wanted = [one for one in step.get("calls", [step]) if one.keys() & {"tool", "shell", "write"}]
        calls = [(f"call_{number}_{i}", *_tool_call(one, request.tools)) for i, one in enumerate(wanted)]
        return Answer(number, step, step.get("text", None if calls else "Done."), calls, usage)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _tool_names(tools: list[Json] | None) -> Iterator[str]:
    for tool in tools or []:
        if group := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _tool_names(group)
        else:
            yield tool.get("function", tool).get("name") or tool.get("type", "")


def _tool_call(step: Json, tools: list[str]) -> tuple[str, Json | str]:
    """Put a step in terms of the tools on offer. Codex's `exec` takes JavaScript that calls its other tools."""
    if "tool" in step:
        return step["tool"], step["input"]
    if "shell" in step:
        command, extra = step["shell"], step.get("extra", {})
        if "exec_command" in tools:
            return "exec_command", {"cmd": command, **extra}
        if "exec" in tools:
            return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command, **extra})}))"
        name = next((name for name in ("Bash", "bash", "shell") if name in tools), "run_shell_command")
        return name, {"command": command, **extra}
    path, text = str(step["write"][0]), step["write"][1]
    for name, key in (("Write", "file_path"), ("write_file", "file_path"), ("write", "filePath")):
        if name in tools:
            return name, {key: path, "content": text}
    added = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\n"
    if "apply_patch" in tools:
        return "apply_patch", patch
    if "exec" in tools:
        return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"
    return _tool_call({"shell": f"printf %s {shlex.quote(text)} > {shlex.quote(path)}"}, tools)


def _arguments(value: Json | str) -> str:
    return value if isinstance(value, str) else json.dumps(value)


# Each API gives an answer in two forms: as one body, and as the events of a stream.


def _anthropic(model: str, answer: Answer) -> tuple[Json, list[Json]]:
    blocks: list[Json] = [] if answer.text is None else [{"type": "text", "text": answer.text}]
    blocks += [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in answer.calls]
    usage = {
        "input_tokens": answer.usage.input_tokens,
        "cache_read_input_tokens": answer.usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": answer.usage.output_tokens,
    }
    stop = {"stop_reason": answer.step.get("stop", "tool_use" if answer.calls else "end_turn"), "stop_sequence": None}
    message = {"id": f"msg_{answer.number}", "type": "message", "role": "assistant", "model": model}
    opening = {**message, **dict.fromkeys(stop), "content": [], "usage": {**usage, "output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": _arguments(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}},
        {"type": "message_stop"},
    ]
    if error := answer.step.get("sse_error"):
        events[1:] = [{"type": "error", "error": error}]
    return {**message, **stop, "content": blocks, "usage": usage}, events


def _responses(model: str, answer: Answer) -> tuple[Json, list[Json]]:
    items: list[Json] = []
    if answer.text is not None:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        items.append({"type": "message", "role": "assistant", "id": f"msg_{answer.number}", "content": content})
    for id, name, input in answer.calls:
        kind, key = ("custom_tool_call", "input") if name in ("exec", "apply_patch") else ("function_call", "arguments")
        items.append({"type": kind, "id": f"item_{id}", "call_id": id, "name": name, key: _arguments(input)})
    usage = {
        "input_tokens": answer.usage.input_tokens + answer.usage.cached_tokens,
        "input_tokens_details": {"cached_tokens": answer.usage.cached_tokens},
        "output_tokens": answer.usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": answer.usage.tokens,
    }
    response = {"id": f"resp_{answer.number}", "object": "response", "created_at": 1, "model": model, "output": []}
    whole = {**response, "status": answer.step.get("stop", "completed"), "output": items, "usage": usage}
    events: list[Json] = [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "output_index": i, "item": item} for i, item in enumerate(items)),
        {"type": "response.completed", "response": whole},
    ]
    if error := answer.step.get("sse_error"):
        events[1:] = [{"type": "response.failed", "response": {**response, "status": "failed", "error": error}}]
    return whole, events


def _chat(model: str, answer: Answer) -> tuple[Json, list[Json]]:
    message: Json = {"role": "assistant", "content": answer.text}
    if answer.calls:
        message["tool_calls"] = [
            {"index": i, "id": id, "type": "function", "function": {"name": name, "arguments": _arguments(input)}}
            for i, (id, name, input) in enumerate(answer.calls)
        ]
    usage = {
        "prompt_tokens": answer.usage.input_tokens + answer.usage.cached_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.usage.cached_tokens},
        "completion_tokens": answer.usage.output_tokens,
        "total_tokens": answer.usage.tokens,
    }
    stop = {"index": 0, "finish_reason": answer.step.get("stop", "tool_calls" if answer.calls else "stop")}
    chunk = {"id": f"chatcmpl-{answer.number}", "created": 1, "model": model, "object": "chat.completion.chunk"}
    events: list[Json] = [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{**stop, "delta": {}}], "usage": usage},
    ]
    if error := answer.step.get("sse_error"):
        events[1:] = [{"error": error}]
    return {**chunk, "object": "chat.completion", "choices": [{**stop, "message": message}], "usage": usage}, events


def _gemini(model: str, answer: Answer) -> tuple[Json, list[Json]]:
    parts: list[Json] = [] if answer.text is None else [{"text": answer.text}]
    parts += [{"functionCall": {"name": name, "args": input}} for _, name, input in answer.calls]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": answer.step.get("stop", "STOP")}
    usage = {
        "promptTokenCount": answer.usage.input_tokens + answer.usage.cached_tokens,
        "cachedContentTokenCount": answer.usage.cached_tokens,
        "candidatesTokenCount": answer.usage.output_tokens,
        "totalTokenCount": answer.usage.tokens,
    }
    whole = {"candidates": [{**candidate, "index": 0}], "usageMetadata": usage}
    return whole, [whole]


_APIS = {"/messages": _anthropic, "/responses": _responses, "/chat/completions": _chat, "enerateContent": _gemini}


class _Http(ThreadingHTTPServer):
    model: ModelServer
    faults: tuple[BaseException, ...] = ()

    def handle_error(self, *_: object) -> None:
        """A client that hangs up is normal. Anything else, such as an assert in a step, fails the test."""
        if (fault := sys.exception()) and not isinstance(fault, ConnectionError):
            self.faults += (fault,)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Http

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._send(404, "")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        size = int(self.headers.get("content-length", 0))
        if len(raw := self.rfile.read(size)) < size:
            raise ConnectionError
        path = self.path.partition("?")[0]
        if path.endswith(("count_tokens", "countTokens")):
            return self._send(200, json.dumps({"input_tokens": 100, "totalTokens": 100}))
        if not (api := next((api for ending, api in _APIS.items() if path.endswith(ending)), None)):
            return self._send(404, "{}")
        request = Request(path, json.loads(raw), {name.lower(): value for name, value in self.headers.items()})
        answer = self.server.model.answer(request)
        step, headers = answer.step, answer.step.get("headers", {})
        self.server.model.closing.wait(step.get("hang", 0))
        if "status" in step:
            return self._send(step["status"], json.dumps(step.get("body", {})), headers)
        whole, events = api(request.body.get("model", ""), answer)
        if not (request.body.get("stream") or "stream" in path):
            return self._send(200, json.dumps(whole), headers)
        frames = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        if api is _chat:
            frames.append("data: [DONE]\n\n")
        stream = frames[0] if step.get("cut") else "".join(frames)
        return self._send(200, stream, {"content-type": "text/event-stream", **headers})

    def _send(self, status: int, body: str, headers: Json | None = None) -> None:
        data = body.encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
