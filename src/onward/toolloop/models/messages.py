"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any

import anthropic
import msgspec

from onward.core.values import Usage
from onward.toolloop.models import wire
from onward.toolloop.state import Call, Ending, Exchange, ModelFault, ModelReply, State
from onward.toolloop.tools import Tool

_MAX_REPLY = 16_000  # the API requires a figure
_ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "cut_off",
    "pause_turn": "cut_off",
    "schema_enforcement_failed": "cut_off",
    "refusal": "refused",
}


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int = 0


class _Message(msgspec.Struct):
    content: list[dict[str, Any]]
    stop_reason: str | None = None
    usage: _Usage = msgspec.field(default_factory=_Usage)


class Messages:
    def __init__(self, name: str, system: str, tools: Sequence[Tool]) -> None:
        timeout = anthropic.Timeout(wire.SECONDS, connect=wire.SECONDS_TO_CONNECT)
        self._client = anthropic.Anthropic(timeout=timeout, max_retries=wire.SDK_RETRIES)
        self._fixed: dict[str, Any] = {"model": name, "cache_control": {"type": "ephemeral"}}
        if system:
            self._fixed["system"] = system
        if tools:
            self._fixed["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in tools
            ]

    def __call__(self, state: State) -> ModelReply | ModelFault:
        client = self._client
        if not (client.api_key or client.auth_token or client.credentials):
            return wire.fault("login_fault", "ANTHROPIC_API_KEY is not set")
        messages: list[Any] = [{"role": "user", "content": state.task}]
        for exchange in state.conversation:
            messages += _messages(exchange, intact=exchange.step > state.cleared_at)
        try:
            body = client.messages.with_raw_response.create(
                messages=messages, max_tokens=state.limits.max_reply or _MAX_REPLY, **self._fixed
            ).http_response.read()
        except anthropic.APIStatusError as error:
            return wire.http_fault(error.status_code, error.response.text, error.response.headers)
        except anthropic.APIConnectionError as error:
            return wire.no_connection(client.base_url, error)
        except anthropic.AnthropicError as error:  # a profile or a federated identity gave no token
            return wire.fault("login_fault", str(error))
        try:
            return _reply(msgspec.json.decode(body, type=_Message))
        except (msgspec.DecodeError, KeyError):
            return wire.not_understood(client.base_url, body)


def _messages(exchange: Exchange, *, intact: bool) -> Iterator[dict[str, Any]]:
    """Thinking is signed together with all that came before it, so it goes back only while none of that is cleared."""
    blocks: list[dict[str, Any]] = [{"type": "text", "text": exchange.text}] if exchange.text.strip() else []
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": wire.arguments(call)} for call in exchange.calls
    ]
    if intact and isinstance(exchange.native, dict):
        blocks = exchange.native.get("anthropic", blocks)
    if blocks:
        yield {"role": "assistant", "content": blocks}
    results = [  # the results of parallel calls must share one message
        {"type": "tool_result", "tool_use_id": call.id, "content": seen.text, "is_error": seen.failed}
        for call, seen in zip(exchange.calls, exchange.observations, strict=True)
    ]
    yield {"role": "user", "content": results or exchange.remark}


def _reply(message: _Message) -> ModelReply | ModelFault:
    used, blocks = message.usage, message.content
    fresh = used.input_tokens + (used.cache_creation_input_tokens or 0)
    usage = Usage(fresh, used.cache_read_input_tokens or 0, used.output_tokens)
    if message.stop_reason == "model_context_window_exceeded":
        return ModelFault(kind="overflow", text="the reply ran into the end of the context window", usage=usage)
    return ModelReply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        calls=tuple(
            Call(block["id"], block["name"], msgspec.json.encode(block["input"]).decode())
            for block in blocks
            if block["type"] == "tool_use"
        ),
        ending=_ENDINGS.get(message.stop_reason, "whole"),
        usage=usage,
        native={"anthropic": blocks} if any("thinking" in block["type"] for block in blocks) else None,
    )
