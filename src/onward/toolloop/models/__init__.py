"""Models, through their providers' own SDKs. Each SDK is imported only when it is asked for."""

from collections.abc import Callable, Sequence

from onward.agents.builtin import split_model
from onward.toolloop.state import ModelFault, ModelReply, State
from onward.toolloop.tools import Tool

Model = Callable[[State], ModelReply | ModelFault]


def connect(model: str, system: str, tools: Sequence[Tool]) -> Model:
    provider, name = split_model(model)
    if provider == "anthropic":
        from onward.toolloop.models.messages import Messages

        return Messages(name, system, tools)
    from onward.toolloop.models.chat import Chat

    return Chat(name, system, tools)
