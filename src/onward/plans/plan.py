"""What every plan offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property

from onward.core.values import Item
from onward.plans.document import Record
from onward.plans.source import Edit, Source
from onward.plans.words import near, shown


class Plan(ABC):
    """One reading of a plan file. It never changes: `mark` returns the bytes of the next version."""

    source: Source
    items: tuple[Item, ...]
    writable: bool = True
    branch: str | None = None
    goal: str | None = None
    check: str | None = None  # the plan-wide commands that `checks_from` names

    @property
    @abstractmethod
    def kind(self) -> str:
        """What was understood, in a few words."""

    @property
    @abstractmethod
    def command_fields(self) -> Mapping[str, str]:
        """Fields of other tools that may hold commands, each with an example."""

    def text(self, id: str) -> str:
        """The whole item as Markdown, less its flag."""
        return self._text(self._index(id))

    def mark(self, id: str, done: bool) -> bytes:
        """The file with this item's flag set or cleared, and no other byte changed."""
        index = self._index(id)
        self._refuse_if_read_only()
        if (self.items[index].flag == "done") == done:
            return self.source.data
        return self.source.edited(self._marks(index, done))

    def extended(self, records: list[Record]) -> bytes:
        """The file with these native items added as open ones, and every old byte kept."""
        self._refuse_if_read_only()
        return self.source.edited([self._addition(records)])

    def _refuse_if_read_only(self) -> None:
        if not self.writable:
            raise self.source.refusal(
                "this is an export of a beads database, which would undo any change to it."
                f" Draft a plan from it: onward plan --from {self.source.name}"
            )

    def _index(self, id: str) -> int:
        if id not in self._indexes:
            raise self.source.refusal(f"no item has the id {shown(id)}.{near(id, self._indexes)} See: onward status")
        return self._indexes[id]

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {item.id: index for index, item in enumerate(self.items)}

    @property
    def _count(self) -> str:
        return "1 item" if len(self.items) == 1 else f"{len(self.items)} items"

    @abstractmethod
    def _text(self, index: int) -> str: ...

    @abstractmethod
    def _marks(self, index: int, done: bool) -> list[Edit]: ...

    @abstractmethod
    def _addition(self, records: list[Record]) -> Edit: ...
