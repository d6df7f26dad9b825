"""Writes docs/commands.md from the commands themselves: make docs"""

from pathlib import Path

import click

from onward.cli.main import COMMANDS, onward

PAGE = Path(__file__).parents[2] / "docs/commands.md"
HEAD = """\
# Commands

This page is generated from `--help` by `make docs`. [config.md](config.md) has the keys of `onward.toml`.

| Exit | Meaning |
|---|---|
| 0 | Every item passes or is skipped. With `--once`: this cycle passed, or nothing was pending |
| 1 | Items are blocked. With `--once`: this cycle failed. `verify` or `replay` found a fault |
| 2 | Bad usage, input or set-up: a broken plan, a dirty start, a red baseline, another run, a login fault |
| 3 | Paused, or waiting for a person. It wins over 1 |
| 4 | A budget or the longest wait is used up |
| 128 + signal | Interrupted |

For shell completion, item ids included, add one of these to the shell's start-up file:

    eval "$(_ONWARD_COMPLETE=bash_source onward)"
    eval "$(_ONWARD_COMPLETE=zsh_source onward)"
    _ONWARD_COMPLETE=fish_source onward | source
"""


def page():
    top = click.Context(onward, info_name="onward", terminal_width=100, **onward.context_settings)
    parts = [HEAD]
    for name in COMMANDS:
        command = onward.get_command(top, name)
        parts.append(f"## {name}\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
