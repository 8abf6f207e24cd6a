"""Keeps what `tagbed simulate` has made so far, so that the same command goes on after a kill."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path

from filelock import FileLock, Timeout

from tagbed.core.errors import InputError
from tagbed.core.tables import Batch
from tagbed.formats.samples import UnreadableFileError, open_sample, write_sample
from tagbed.production.progress import say

PART_BYTES = 1 << 25  # about 15,000 ttbar events without their tracks


def _stored(path: Path) -> tuple[Batch, int] | None:
    with suppress(UnreadableFileError), open_sample(path) as file:
        return file.read(), file.description["tasks"]
    return None


@contextmanager
def resumable(out: Path, key: str | None, make: Callable[[int], Iterator[Batch]]) -> Iterator[Iterator[Batch]]:
    """The batches of `make(tasks to skip)`, after those that an earlier run with this key has left beside `out`.

    What is kept is removed once the block succeeds, or if it meets bad input. Without a key, nothing is kept.
    """

    def hidden(suffix: str) -> list[Path]:
        return sorted(out.parent.glob(f".{escape(out.name)}.{suffix}"))

    def batches() -> Iterator[Batch]:
        done = 0
        while key and (stored := _stored(out.with_name(f".{out.name}.{key}-{done}.part"))):
            yield stored[0]
            done += stored[1]
        if not done and hidden("*.part"):
            say(
                f"An earlier run's part of {out} has other settings, code or type of processor, so this one starts anew"
            )
        waiting: list[Batch] = []
        size = 0
        for batch in make(done):
            yield batch
            if key:
                waiting.append(batch)
            size += sum(table.rows.nbytes for table in batch.values())
            if waiting and size > PART_BYTES:
                with write_sample(out.with_name(f".{out.name}.{key}-{done}.part"), {"tasks": len(waiting)}) as writer:
                    for own in waiting:
                        writer.append(own)
                done, waiting, size = done + len(waiting), [], 0

    lock = FileLock(out.with_name(f".{out.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing {out}") from None
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    finished = False
    try:
        for left_by_a_kill in [*hidden("????????.partial"), *out.parent.glob(f"..{escape(out.name)}.*.part.*.partial")]:
            left_by_a_kill.unlink()
        yield batches()
        finished = True
    except InputError:
        finished = True
        raise
    finally:
        for part in hidden("*.part") if finished else ():
            part.unlink()
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
