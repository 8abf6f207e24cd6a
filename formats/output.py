"""Output that is either whole or absent, and that replaces nothing unless asked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

from tagbed.core.errors import InputError

FilePath = str | PathLike[str]


_UNFINISHED = ".unfinished"  # marks a folder whose files may be of two runs, and so may be written again


def check_output(path: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a file or a folder with contents that would be overwritten."""
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path} is both input and output")
    if not force and (any(path.iterdir()) and not (path / _UNFINISHED).exists() if path.is_dir() else path.exists()):
        raise InputError(f"{path} exists: choose another output, or overwrite it with --force")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary file to write, which takes the name `path` if the block succeeds and is removed if not."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    temporary = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[None]:
    """Marks the folder as unfinished until the block succeeds."""
    with whole_file(path / _UNFINISHED):
        pass
    yield
    for left_by_a_kill in path.glob(".*.????????.partial"):
        left_by_a_kill.unlink()
    (path / _UNFINISHED).unlink()
