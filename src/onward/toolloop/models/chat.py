"""OpenAI's Chat Completions API, as OpenAI and the many compatible servers speak it."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import openai

from onward.core.values import Usage
from onward.refusal import Refusal
from onward.toolloop.models import wire
from onward.toolloop.state import Call, Ending, Exchange, ModelFault, ModelReply, State
from onward.toolloop.tools import Tool

_ENDINGS: dict[str | None, Ending] = {"length": "cut_off", "content_filter": "refused"}
_REASONING = ("reasoning_content", "reasoning_details")  # servers that send these want them back


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None  # a string by the specification; some servers send the object


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    reasoning_content: Any = None
    reasoning_details: Any = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Details(msgspec.Struct):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    prompt_tokens_details: _Details | None = None
    completion_tokens: int = 0


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: dict[str, Any] | None = None  # a gateway may send 200 before the model behind it fails


class Chat:
    def __init__(self, name: str, system: str, tools: Sequence[Tool]) -> None:
        # A local server needs no key, but the SDK insists on one.
        key = "none" if os.environ.get("OPENAI_BASE_URL") and not os.environ.get("OPENAI_API_KEY") else None
        timeout = openai.Timeout(wire.SECONDS, connect=wire.SECONDS_TO_CONNECT)
        try:
            self._client = openai.OpenAI(api_key=key, timeout=timeout, max_retries=wire.SDK_RETRIES)
        except openai.OpenAIError as error:
            raise Refusal(f"Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server. ({error})") from error
        self._opening = [{"role": "system", "content": system}] if system else []
        self._fixed: dict[str, Any] = {"model": name}
        if tools:
            self._fixed["tools"] = [
                {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
                for t in tools
            ]

    def __call__(self, state: State) -> ModelReply | ModelFault:
        client, options = self._client, dict(self._fixed)
        messages: list[Any] = [*self._opening, {"role": "user", "content": state.task}]
        for exchange in state.conversation:
            messages += _messages(exchange)
        if state.limits.max_reply:  # OpenAI's reasoning models refuse the old name; other servers may know no other
            official = client.base_url.host.endswith((".openai.com", ".azure.com"))
            options["max_completion_tokens" if official else "max_tokens"] = state.limits.max_reply
        try:
            body = client.chat.completions.with_raw_response.create(messages=messages, **options).http_response.read()
        except openai.APIStatusError as error:
            return wire.http_fault(error.status_code, error.response.text, error.response.headers)
        except openai.APIConnectionError as error:
            return wire.no_connection(client.base_url, error)
        try:
            completion = msgspec.json.decode(body, type=_Completion)
        except msgspec.DecodeError:
            return wire.not_understood(client.base_url, body)
        if completion.error:
            code = completion.error.get("code")
            return wire.http_fault(code if isinstance(code, int) else 502, body.decode(), {})
        if not completion.choices:
            return wire.not_understood(client.base_url, body)
        return _reply(completion.choices[0], completion.usage or _Usage(), state.steps)


def _messages(exchange: Exchange) -> Iterator[dict[str, Any]]:
    said: dict[str, Any] = {"role": "assistant", "content": exchange.text}
    if isinstance(exchange.native, dict):
        said |= exchange.native.get("openai", {})
    if exchange.calls:
        said["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": msgspec.json.encode(wire.arguments(call)).decode()},
            }
            for call in exchange.calls
        ]
    yield said
    for call, seen in zip(exchange.calls, exchange.observations, strict=True):
        yield {"role": "tool", "tool_call_id": call.id, "content": seen.text}
    if exchange.remark:
        yield {"role": "user", "content": exchange.remark}


def _reply(choice: _Choice, used: _Usage, step: int) -> ModelReply | ModelFault:
    """Calls count whatever the finish reason: compatible servers often say `stop` with them."""
    message = choice.message
    cached = (used.prompt_tokens_details.cached_tokens if used.prompt_tokens_details else None) or 0
    usage = Usage(max(used.prompt_tokens - cached, 0), cached, used.completion_tokens)
    if choice.finish_reason == "error":
        return ModelFault(kind="passing_fault", text="the server failed in mid-reply", usage=usage)
    text = message.content or message.refusal or ""
    reasoning = {name: value for name in _REASONING if (value := getattr(message, name))}
    return ModelReply(
        text=text if isinstance(text, str) else "".join(str(part.get("text", "")) for part in text),
        calls=tuple(
            Call(call.id or f"call_{step}_{index}", call.function.name, _as_written(call.function.arguments))
            for index, call in enumerate(message.tool_calls or ())
        ),
        ending="refused" if message.refusal else _ENDINGS.get(choice.finish_reason, "whole"),
        usage=usage,
        native={"openai": reasoning} if reasoning else None,
    )


def _as_written(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments or {}).decode()
