"""A durable loop of model calls and tool calls. The names here are the whole public interface."""

from onward.refusal import Refusal
from onward.toolloop.checkpoint import load, replay
from onward.toolloop.loop import Loop
from onward.toolloop.reducer import start, turn
from onward.toolloop.state import Call, Decision, Limits, ModelFault, ModelReply, State, Stop, ToolError, ToolResult
from onward.toolloop.tools import Data, Tool

__all__ = [
    "Call",
    "Data",
    "Decision",
    "Limits",
    "Loop",
    "ModelFault",
    "ModelReply",
    "Refusal",
    "State",
    "Stop",
    "Tool",
    "ToolError",
    "ToolResult",
    "load",
    "replay",
    "start",
    "turn",
]
