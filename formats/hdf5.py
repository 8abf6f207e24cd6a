"""Writing HDF5 so that a full disk gives an error, where the library would crash on closing the file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _Deferring(io.FileIO):
    """Keeps the first error of a write from its caller."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = self.error or error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)

    def check(self) -> None:
        if self.error:
            raise OSError(self.error.errno, self.error.strerror, str(Path(str(self.name)).parent))


@contextmanager
def hdf5_output(path: Path, **options: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """A new file, and a function that raises if a write has failed. Call it now and then, to stop early."""
    with _Deferring(path, "w+") as raw:
        try:
            with h5py.File(raw, "w", **options) as file:
                yield file, raw.check
        finally:
            raw.check()
