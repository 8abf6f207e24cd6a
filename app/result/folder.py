"""Writing a result's files into a folder, in place of those that an earlier run wrote there and of no others.

results.json lists the other files of its run under "files", each with its SHA-256. A file is the earlier run's if it
has such a name and still has that content, so one that a user has added, renamed or edited is never removed.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from tagbed.core.errors import InputError
from tagbed.formats.output import whole_file, whole_folder
from tagbed.formats.scale_factors import csv_header
from tagbed.plots import file_name

RESULTS, REPORT, SCALE_FACTORS = "results.json", "report.html", "scale_factors.json"

# While results.json is absent, this lists the files of both runs, so that a save that is stopped forgets none.
_JOURNAL = ".replacing.json"

Listed = tuple[str, str]  # a file's name and checksum


def csv_name(tagger: str) -> str:
    return f"scale_factors_{file_name(tagger)}.csv"


def origin(results: Mapping[str, Any]) -> str:
    """The description of the scale_factors.json that belongs to these contents of results.json."""
    text = f"Measured by tagbed {results['version']}: {results['scenario']}"
    return text if results["seed"] is None else f"{text}, seed {results['seed']}"


def checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: sha256(content).hexdigest() for name, content in files.items()}


def _listed(path: Path) -> Listed:
    with path.open("rb") as file:
        return path.name, file_digest(file, "sha256").hexdigest()


def _read_json(path: Path) -> dict[str, Any]:
    """Empty for a file that is absent, or that tagbed cannot have written."""
    try:
        contents = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return contents if isinstance(contents, dict) else {}


def _unlisted_plots(folder: Path) -> Iterator[Path]:
    """The images that the report shows. Of two equal files, the younger is a user's copy."""
    if (folder / REPORT).is_file():
        shown = re.findall(rb'src="data:image/png;base64,([^"]*)"', (folder / REPORT).read_bytes())
        images = [b64decode(image) for image in shown]
        for path in sorted(filter(Path.is_file, folder.glob("*.png")), key=lambda path: path.stat().st_mtime_ns):
            if (content := path.read_bytes()) in images:
                images.remove(content)
                yield path


def _unlisted_files(folder: Path, results: Mapping[str, Any]) -> Iterator[Path]:
    """The files of a run whose results.json has no "files", as far as their contents tell."""
    yield from _unlisted_plots(folder)
    if results["scenario"] == "tth_search" and "channels" in _read_json(folder / "workspace.json"):
        yield folder / "workspace.json"
    factors = _read_json(folder / SCALE_FACTORS)
    if factors.get("description") != origin(results):
        return
    yield folder / SCALE_FACTORS
    for correction in factors["corrections"]:
        if match := re.fullmatch(r"(.*)_(wp_values|shape)", correction["name"]):
            path = folder / csv_name(match[1])
            if path.is_file() and path.read_bytes().startswith(csv_header(match[1]).encode()):
                yield path


def _written_earlier(folder: Path) -> list[Path]:
    known = {(name, checksum) for name, checksum in _read_json(folder / _JOURNAL).get("files", ())}
    results = _read_json(folder / RESULTS)
    if {"format", "scenario", "version", "seed", "measurements"} <= results.keys():
        known |= set(results["files"].items() if "files" in results else map(_listed, _unlisted_files(folder, results)))
    names = {name for name, _ in known}
    present = [path for path in folder.glob("*") if path.name in names and path.is_file() and not path.is_symlink()]
    return [path for path in present if _listed(path) in known]


def _write(path: Path, content: bytes) -> None:
    with whole_file(path) as temporary:
        temporary.write_bytes(content)


def write_folder(folder: Path, files: Mapping[str, bytes], inputs: Iterable[Path]) -> None:
    """Write the files in their order, and remove what is left of the earlier run.

    Parameters
    ----------
    folder
        It is made if need be.
    files
        The contents by name. results.json and report.html come last, since they mark a finished run.
    inputs
        Files that the run read. They are never removed, and a save that would replace one is refused.
    """
    read = {path.resolve() for path in inputs}
    for path in map(folder.joinpath, files):
        if path.resolve() in read:
            raise InputError(f"{path} is both input and output: choose another output folder")
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
    earlier = _written_earlier(folder)
    with whole_folder(folder):
        _write(folder / _JOURNAL, json.dumps({"files": [*map(_listed, earlier), *checksums(files).items()]}).encode())
        for path in (folder / RESULTS, folder / REPORT, *earlier):
            if path.resolve() not in read:
                path.unlink(missing_ok=True)
        for name, content in files.items():
            _write(folder / name, content)
        (folder / _JOURNAL).unlink()
