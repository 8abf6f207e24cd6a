"""Listing and clearing the sample cache."""

from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tagbed.production.cache import cache_folder, stored_events
from tagbed.production.progress import say


def _entries() -> list[Path]:
    return sorted(lock.parent for lock in cache_folder().glob("*-*-" + "?" * 20 + "/lock"))


def cache_listing() -> str:
    """Each cached sample's events and size, and the total."""
    sizes = {folder: sum(file.stat().st_size for file in folder.iterdir()) for folder in _entries()}
    lines = [
        f"{folder.name:50} {sum(map(stored_events, folder.glob('*-events.h5'))):>10,} events {size / 1e6:>9,.1f} MB"
        for folder, size in sizes.items()
    ]
    return "\n".join([*lines, f"{len(sizes)} samples, {sum(sizes.values()) / 1e6:,.1f} MB in {cache_folder()}"])


def clear_cache() -> None:
    """Delete the cached samples that no run is using, and nothing else that the folder may hold."""
    for folder in _entries():
        try:
            with FileLock(folder / "lock", blocking=False):
                for file in (*folder.glob("??????????-*.h5"), *folder.glob(".*.partial"), folder / "lock"):
                    file.unlink()
        except Timeout:
            say(f"Another run is using {folder}")
        with suppress(OSError):
            folder.rmdir()
