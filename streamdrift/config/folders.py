"""The monitors that a command is given, as files or as folders of files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamdrift.config.loading import load_monitor, parse_monitor, read_document
from streamdrift.config.monitor import Monitor
from streamdrift.errors import ConfigError
from streamdrift.records.text import printable

Source = Path | Monitor

_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class MonitorFile:
    name: str
    """The monitor's name or, if the file gives none that is its own, the file's path."""
    address: Monitor | None
    """Tells where the monitor's topics are. With a `problem`, its other settings are made up."""
    problem: str | None = None

    def monitor(self) -> Monitor:
        if self.problem is not None or self.address is None:
            raise ConfigError(self.problem)
        return self.address


class MonitorFiles:
    """A folder stands for the YAML files directly in it, apart from hidden ones.

    A file that is wrong costs only its own monitor. One file by itself raises its error at once.
    """

    def __init__(self, given: Sequence[str | Source]) -> None:
        named = [Path(each) if isinstance(each, str) else each for each in given]
        folders = [each for each in named if isinstance(each, Path) and each.is_dir()]
        self.alone = len(named) == 1 and not folders
        self._sources = [s for each in named for s in (_list(each) if each in folders else [each])]
        self._files = list(map(_read, self._sources))
        if self.alone:
            self._files[0].monitor()
        names = [file.name for file in self._files]
        if not folders and (twice := [name for name in names if names.count(name) > 1]):
            raise ConfigError(
                f"{names.count(twice[0])} monitors are named {twice[0]}. Give each its own name."
            )
        # A copy of a file, left in the folder, must not displace the original.
        self._owners: dict[str, int] = {}
        for at in sorted(range(len(names)), key=self._rank):
            self._owners.setdefault(names[at], at)

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[MonitorFile]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at: int) -> MonitorFile:
        file = self._files[at]
        if (owner := self._owners.setdefault(file.name, at)) == at:
            return file
        problem = f"{self._describe(owner)} has a monitor named {file.name} too. Rename one."
        return MonitorFile(self._describe(at), None, problem)

    def reload(self, at: int) -> MonitorFile:
        """Read one file again. Each may be reloaded on a thread of its own."""
        before, self._files[at] = self._files[at].name, _read(self._sources[at])
        if before != self._files[at].name and self._owners.get(before) == at:
            del self._owners[before]
        return self[at]

    def _rank(self, at: int) -> tuple[bool, bool, int]:
        file, source = self._files[at], self._sources[at]
        stem = source.stem if isinstance(source, Path) else file.name
        return file.problem is not None, stem != file.name, len(stem)

    def _describe(self, at: int) -> str:
        source = self._sources[at]
        return printable(str(source)) if isinstance(source, Path) else f"Argument {at + 1}"


def _list(folder: Path) -> list[Path]:
    try:
        visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise ConfigError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    if files := [path for path in visible if path.suffix.lower() in _SUFFIXES]:
        return files
    raise ConfigError(f"The folder {folder} holds no monitor file: none ends in .yaml or .yml.")


def _read(source: Source) -> MonitorFile:
    try:
        monitor = source if isinstance(source, Monitor) else load_monitor(source)
    except ConfigError as error:
        assert isinstance(source, Path)
        address = _address(source)
        name = address.name if address else printable(str(source))
        return MonitorFile(name, address, printable(str(error)))
    return MonitorFile(monitor.name, monitor)


def _address(path: Path) -> Monitor | None:
    """Take from a file that is wrong what it needs to say so in its alerts, if that is right."""
    with suppress(ConfigError):
        if isinstance(document := read_document(path), dict):
            kept = {key: document.get(key) for key in ("name", "kafka", "topics")}
            return parse_monitor(kept | {"input": {"numeric": ["unknown"]}, "window": {"rows": 1}})
    return None
