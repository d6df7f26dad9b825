"""What the adapters of the agent programs share."""

import shutil
from abc import ABC, abstractmethod

from onward.agents import installed
from onward.agents.base import Request
from onward.refusal import Refusal

ALLOW_LIST = "may edit the workspace, and run only the checks and the commands under `allow` in onward.toml."


class Program(ABC):
    name: str
    package: str  # on npm
    streams = True
    reports_cost = False
    reports_tokens = True

    @abstractmethod
    def billing(self, request: Request) -> str: ...

    @abstractmethod
    def confinement(self, request: Request) -> str:
        """What `--permissions safe` comes to on this machine."""

    def prepare(self, request: Request) -> list[str]:
        if not shutil.which(self.name, path=request.env.get("PATH")):
            others = " or ".join(f"--agent {name}" for name in installed(request.env))
            raise Refusal(
                f"The agent {self.name} is not installed: there is no such program on PATH. "
                f"Install it (npm install -g {self.package})" + (f", or use {others}." if others else ".")
            )
        if request.permissions == "full":
            return [self.billing(request), f"{self.name} may run any command and change any file that you can."]
        return [self.billing(request), self.confinement(request)]


def first_set(request: Request, *variables: str) -> str | None:
    return next((variable for variable in variables if request.env.get(variable)), None)


def option(flag: str, value: str | None) -> tuple[str, ...]:
    return (flag, value) if value else ()
