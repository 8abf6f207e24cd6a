"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Option, Typer, TyperException

import tagbed
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError
from tagbed.core.interrupts import plain_interrupts
from tagbed.formats.output import check_output

commands = Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)

Size = Annotated[str, Option(metavar="quick|standard|full", help="How many events to spend.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same bits.")]
Workers = Annotated[int | None, Option(metavar="N", help="Threads to use.  [default: all cores]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")]
Collection = Annotated[str, Option(metavar="NAME", help="jets, fat_jets, subjets or track_jets.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings to change.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, after --config. Repeatable. See `list settings`."),
]
Force = Annotated[bool, Option("--force", help="Overwrite existing output.")]
OutFolder = Annotated[Path | None, Option(metavar="DIR", help="Folder for the results.  [default: out/NAME]")]


def _version(asked: bool) -> None:
    if asked:
        print(tagbed.__version__)
        sys.exit(0)


@commands.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_version, help="Show the version and exit.")] = False,
) -> None:
    """A testbed for jet flavour tagging and its calibration, with a known truth."""


def _changes(config: Path | None, assignments: list[str] | None, out: Path | None = None) -> dict[str, Any]:
    from tagbed.core.settings import flatten, parse_assignments, read_toml

    if config and out:
        check_output(as_path(out), force=True, inputs=[as_path(config)])
    return (flatten(read_toml(config)) if config else {}) | parse_assignments(assignments or ())


@commands.command()
def run(
    scenario: Annotated[str, Argument(metavar="SCENARIO|SCRIPT.py", help="See `list scenarios`.")],
    *,
    size: Size = "quick",
    tagger: Annotated[
        str | None, Option(metavar="NAME|FILE", help="See `list taggers`.  [default: the scenario's]")
    ] = None,
    distortion: Annotated[
        str | None,
        Option(metavar="NAME|FILE.toml", help="How pseudo-data differ.  [default: the scenario's, or realistic]"),
    ] = None,
    detector: Annotated[
        str | None, Option(metavar="NAME|CARD.toml", help="See `list detectors`.  [default: the scenario's]")
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="FILE.py", help="Your own, for the scenarios that compare methods. Repeatable."),
    ] = None,
    out: OutFolder = None,
    seed: Seed = 1,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Run a scenario and write its report."""
    out = out or Path("out", Path(scenario).stem)
    result = tagbed.run(
        scenario,
        size=size,
        tagger=tagger,
        distortion=distortion,
        detector=detector,
        methods=method or (),
        seed=seed,
        settings=_changes(config, assignments),
        workers=workers,
        scheduler=scheduler,
        out=out,
        force=force,
    )
    print(result.summary(), out / "report.html", sep="\n")


@commands.command()
def simulate(
    *,
    process: Annotated[str | None, Option(metavar="NAME", help="What to generate. See `list processes`.")] = None,
    events: Annotated[int | None, Option(metavar="N", help="How many.  [default with --input: all]")] = None,
    input: Annotated[
        Path | None, Option(metavar="FILE", help="HepMC2, HepMC3 or Les Houches file, plain or gzipped.")
    ] = None,
    nominal_weight: Annotated[
        str | None, Option(metavar="NAME", help="The input file's weight to use.  [default: by its name]")
    ] = None,
    out: Annotated[Path, Option(metavar="FILE.h5", help="The sample file to write.")],
    detector: Annotated[str, Option(metavar="NAME|CARD.toml", help="See `list detectors`.")] = "cms2016",
    pileup: Annotated[float | None, Option(metavar="MEAN", help="Pileup collisions.  [default: 25]")] = None,
    keep: Annotated[
        str,
        Option(
            metavar="TABLE,...", help="Also store any of particles, hits, tracks, jet_tracks, fat_jets and track_jets."
        ),
    ] = "",
    taggers: Annotated[str | None, Option(metavar="NAME,...", help="Scores to store. See `list taggers`.")] = None,
    role: Annotated[
        str, Option("--as", metavar="mc|data|train", help="Each role has its own collisions; data are distorted.")
    ] = "mc",
    distortion: Annotated[
        str | None, Option(metavar="NAME|FILE.toml", help="[default: realistic with --as data, else none]")
    ] = None,
    seed: Seed = 1,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Simulate, reconstruct and tag collisions into a sample file."""
    gc.set_threshold(50_000)  # for a sooner start; unlike fits and plots, a simulation leaves no arrays in cycles
    tagbed.simulate(
        process,
        events,
        input=input,
        nominal_weight=nominal_weight,
        detector=detector,
        pileup=pileup,
        seed=seed,
        keep=keep,
        taggers=taggers,
        role=role,
        distortion=distortion,
        settings=_changes(config, assignments, out),
        workers=workers,
        scheduler=scheduler,
        out=out,
        force=force,
    )
    print(out)


@commands.command()
def validate(
    name: Annotated[str, Argument(metavar="NAME", help="See `list validations`.")],
    *,
    size: Size = "quick",
    out: OutFolder = None,
    seed: Seed = 1,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Compare a stage with outside numbers; exit with 1 if a check fails."""
    out = out or Path("out", name)
    settings = _changes(config, assignments)
    result = tagbed.validate(
        name, size=size, seed=seed, settings=settings, workers=workers, scheduler=scheduler, out=out, force=force
    )
    print(result.summary(), out / "report.html", sep="\n")
    if not result.passed:
        sys.exit(1)


@commands.command()
def train(
    tagger: Annotated[str, Argument(metavar="TAGGER", help="See `list taggers`; `all` trains each of a card's.")],
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the models.")],
    detector: Annotated[str | None, Option(metavar="NAME|CARD.toml", help="[default: the tagger's own]")] = None,
    size: Size = "standard",
    seed: Seed = 1,
    workers: Workers = None,
    config: Config = None,
    assignments: Assignments = None,
    force: Force = False,
) -> None:
    """Train a shipped algorithm again, and set its working points."""
    settings = _changes(config, assignments)
    written = tagbed.train(
        tagger, out, detector=detector, size=size, seed=seed, settings=settings, workers=workers, force=force
    )
    print(*written, sep="\n")


@commands.command()
def evaluate(
    files: Annotated[list[Path], Argument(metavar="FILE.h5...", help="Sample files.")],
    *,
    tagger: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Add this one, scored on the stored jet_tracks. Repeatable.")
    ] = None,
    out: OutFolder = None,
    force: Force = False,
) -> None:
    """Plot ROC curves, discriminants and efficiencies."""
    out = out or Path("out", files[0].stem)
    tagbed.evaluate(files, tagger=tagger, out=out, force=force)
    print(out / "report.html")


@commands.command()
def calibrate(
    method: Annotated[str, Argument(metavar="METHOD|FILE.py", help="See `list methods`.")],
    *,
    data: Annotated[list[Path], Option(metavar="FILE...", help="ROOT, Parquet, HDF5 or sample files, without labels.")],
    mc: Annotated[list[Path], Option(metavar="FILE...", help="The simulation, with labels.")],
    tagger: Annotated[str, Option(metavar="NAME", help="The column of scores.")],
    luminosity: Annotated[float | None, Option(metavar="PER_FB", help="Of the data.  [default: the map's]")] = None,
    map: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Column names, units, cross sections and cuts.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="FLAVOUR=FACTOR", help="Another flavour's scale factor.  [default: 1]"),
    ] = None,
    out: OutFolder = None,
    force: Force = False,
) -> None:
    """Measure scale factors on your own files."""
    out = out or Path("out", Path(method).stem)
    result = tagbed.calibrate(
        method, data, mc, tagger, luminosity=luminosity, map=map, inputs=_changes(None, inputs), out=out, force=force
    )
    print(result.summary(), out / "report.html", sep="\n")


@commands.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE.h5", help="A sample file.")],
    *,
    format: Annotated[str, Option(metavar="ftag|nanoaod|parquet", help="ftag is ATLAS's training HDF5.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    collection: Collection = "jets",
    force: Force = False,
) -> None:
    """Write a sample for the field's tools."""
    tagbed.export(file, format, out, collection=collection, force=force)
    print(out)


@commands.command()
def add_scores(
    file: Annotated[Path, Argument(metavar="FILE.h5", help="A sample file.")],
    *,
    scores: Annotated[Path, Option(metavar="FILE", help="A row for each jet, with eventNumber and jetIndex.")],
    names: Annotated[str, Option(metavar="NAME,...", help="Its columns to add.")],
    out: Annotated[Path, Option(metavar="FILE.h5", help="The sample file to write.")],
    collection: Collection = "jets",
    tree: Annotated[str, Option(metavar="NAME", help="Of a ROOT file of scores.")] = "jets",
    force: Force = False,
) -> None:
    """Join scores that were computed elsewhere to a sample."""
    listed = names if "," in names else names.split()
    unscored = tagbed.add_scores(file, scores, listed, out, collection=collection, tree=tree, force=force)
    for name, count in unscored.items():
        if count:
            print(f"{count} jets have no {name} score, and count as untaggable", file=sys.stderr)
    print(out)


@commands.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete them; runs make them again.")] = False) -> None:
    """Show the cached samples."""
    from tagbed.production.cache_upkeep import cache_listing, clear_cache

    if clear:
        clear_cache()
    print(cache_listing())


@commands.command()
def display(
    file: Annotated[Path, Argument(metavar="FILE.h5", help="A sample file.")],
    *,
    event: Annotated[int, Option(metavar="N", help="The event's position in the file, from 0.")] = 0,
    jet: Annotated[int | None, Option(metavar="N", help="The jet to zoom on.  [default: the heaviest flavour]")] = None,
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture; also .pdf or .svg.")],
    force: Force = False,
) -> None:
    """Draw one event, with a zoom on a jet's tracks and vertices."""
    tagbed.display(file, event, jet=jet, out=out, force=force)
    print(out)


@commands.command("list")
def list_names(
    kind: Annotated[
        str | None,
        Argument(
            metavar="[KIND]",
            help="One of scenarios, validations, processes, detectors, taggers, methods, paths, distortions, "
            "inputs and settings.  [default: all but the last two]",
        ),
    ] = None,
) -> None:
    """Show the names that commands accept."""
    from tagbed.commands.list_names import listing

    print(listing(kind))


def _fail(status: int, message: str) -> NoReturn:
    print(f"tagbed: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)


def _spread(words: list[str]) -> list[str]:
    """With --data or --mc before each of the files that follow it, since an option takes one value at a time."""
    spread: list[str] = []
    for word in words:
        if len(spread) > 1 and spread[-2] in ("--data", "--mc") and not word.startswith("-"):
            spread.append(spread[-2])
        spread.append(word)
    return spread


def main() -> NoReturn:
    """Exit with 0 when done, 2 for bad input and 1 for anything else."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's kill tidies up as Ctrl-C does
    atexit.register(gc.freeze)  # spares the search of all the libraries' objects for garbage at exit
    try:
        with plain_interrupts():
            interrupted = commands(_spread(sys.argv[1:]) or ["--help"], prog_name="tagbed", standalone_mode=False)
    except KeyboardInterrupt:
        interrupted = True
    except InputError as error:
        _fail(2, str(error))
    except TyperException as error:
        _fail(2, error.format_message())
    except OSError as error:
        _fail(1, str(error))
    if interrupted:
        _fail(1, "interrupted")
    sys.exit(0)
