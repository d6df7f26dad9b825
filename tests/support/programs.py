"""The real agent programs, as pinned by .ci/install-agents, cut off from everything of the developer's own.

    env = programs.environment("claude", server.url, tmp_path / "rig")

is a whole environment, built from nothing: a scratch HOME, a dummy key, the scripted server's address, and a PATH
with that one agent and a few common tools. Tests that use it are marked `programs`.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

BIN = Path(__file__).parents[2] / ".tools/agents/node_modules/.bin"
MODELS = {"claude": None, "codex": None, "gemini": "gemini-2.5-pro", "opencode": "mock/m"}
_TOOLS = """awk basename bash cat chmod cp cut date diff dirname echo env false find getconf git grep head id ln ls
mkdir mktemp mv node pgrep printf ps readlink rg rm sed sh sleep sort tail tee test touch tr true uname wc which"""
_SANDBOX_TOOLS = "bwrap socat sandbox-exec"


def require(agent: str) -> Path:
    """The program's path. A machine without it skips the test, but CI may not."""
    if not (BIN / agent).exists() or not shutil.which("node"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{agent} is not installed: run .ci/install-agents")
    return BIN / agent


def environment(agent: str, url: str, folder: Path, *, sandbox: bool = True) -> dict[str, str]:
    """Everything is made under `folder`. Without `sandbox`, claude finds no bwrap and is held to the allow list."""
    assert url.startswith("http://127.0.0.1:")
    home, tools, temporary = folder / "home", folder / "bin", folder / "tmp"
    for made in (home, tools, temporary):
        made.mkdir(parents=True)
    (tools / agent).symlink_to(require(agent))
    for name in f"{_TOOLS} {_SANDBOX_TOOLS if sandbox else ''}".split():
        if found := shutil.which(name, path=os.defpath) or shutil.which(name):
            (tools / name).symlink_to(found)
    for name in ("python", "python3"):  # a link would lose the virtual environment
        _write(tools / name, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n').chmod(0o755)
    _write(home / ".profile", f"PATH={shlex.quote(str(tools))}\n")  # login shells, which codex uses, reset PATH
    _write(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    common = {"HOME": str(home), "PATH": str(tools), "SHELL": str(tools / "bash"), "LANG": "C.UTF-8"}
    common |= {"HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost"}  # the server refuses to tunnel, so none gets out
    return common | {"GIT_CONFIG_NOSYSTEM": "1", "PYTHONDONTWRITEBYTECODE": "1"} | _SET_UP[agent](url, home)


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def _claude(url: str, home: Path) -> dict[str, str]:
    switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    connection = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_MAX_RETRIES": "0"}
    return connection | dict.fromkeys(switches, "1")


def _codex(url: str, home: Path) -> dict[str, str]:
    config = f"""\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
    _write(home / ".codex/config.toml", config)
    return {"MOCK_KEY": "dummy"}


def _gemini(url: str, home: Path) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
    }
    _write(home / ".gemini/settings.json", json.dumps(settings))
    # It saves a report of each API error in the temporary folder.
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "TMPDIR": str(home.parent / "tmp")}


def _opencode(url: str, home: Path) -> dict[str, str]:
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": {"input": 3, "output": 15}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"m": model},
    }
    config = {"autoupdate": False, "share": "disabled", "enabled_providers": ["mock"], "provider": {"mock": provider}}
    switches = (
        f"OPENCODE_DISABLE_{what}" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    )
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"} | dict.fromkeys(switches, "1")


_SET_UP = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
