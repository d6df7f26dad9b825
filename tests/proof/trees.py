from dataclasses import dataclass


@dataclass
class Edit:
    """Two trees in memory. In `changes`, None deletes a file and a pair replaces one text in it by another."""

    files: dict[str, str]
    changes: dict[str, str | tuple[str, str] | None]

    def before(self, path: str) -> bytes | None:
        return self.files[path].encode() if path in self.files else None

    def after(self, path: str) -> bytes | None:
        change = self.changes.get(path, self.files.get(path))
        if isinstance(change, tuple):
            assert change[0] in self.files[path]
            change = self.files[path].replace(*change)
        return None if change is None else change.encode()

    def paths(self) -> list[str]:
        return list(self.files)
