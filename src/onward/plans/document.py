"""What JSON and YAML have in common: plain values, and the place of each one in the text."""

from abc import ABC, abstractmethod
from typing import Any

from onward.plans.source import Edit, Source
from onward.refusal import Refusal

Record = dict[str, Any]
Route = tuple[str | int, ...]  # the keys and indexes that lead from the root to a value


class Document(ABC):
    """Numbers with a fraction are Decimals, so that the ids 1.1 and 1.10 stay apart."""

    syntax: str
    default_flag: str  # the key to add in a plan that has no flag at all
    source: Source
    root: Any
    has_aliases = False  # if so, some flags may be impossible to write alone

    @abstractmethod
    def offset(self, route: Route) -> int:
        """Where this value starts."""

    @abstractmethod
    def put(self, route: Route, key: str, value: object) -> Edit:
        """Set one scalar of the record at `route`, adding the key if it is missing."""

    @abstractmethod
    def extend(self, route: Route, records: list[Record]) -> Edit:
        """Add records to the end of the list at `route`, which is not empty."""

    def refusal(self, message: str, route: Route) -> Refusal:
        return self.source.refusal(message, self.offset(route))
