"""The shipped taggers by name, and those retrained or brought by users by their files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose
from tagbed.core.scripts import defined_by
from tagbed.core.tables import Array, Batch
from tagbed.detector.card import Card
from tagbed.taggers.algorithms import DEEPCSV_CLASSES, Jets
from tagbed.taggers.base import SIDES, TAGGING_TABLES, Side
from tagbed.taggers.base import AnyTagger as AnyTagger
from tagbed.taggers.model import Model, fingerprint_of, read_description
from tagbed.taggers.own import Tagger

MODELS = Path(__file__).with_name("models")


class _Score(NamedTuple):
    algorithm: str
    description: str


_SCORES = {
    "jp": _Score("jp", "jet probability, from the impact parameters of a jet's tracks"),
    "jbp": _Score("jp", "jet b probability: JP with more weight on the four most displaced tracks"),
    "csv": _Score("csv", "CMS's Run 1 likelihood ratio of track and AVR vertex variables"),
    "csvv2": _Score("csvv2", "CMS's networks in three vertex categories, on IVF vertices"),
    "csvv2_avr": _Score("csvv2_avr", "CSVv2 on AVR vertices"),
    "deepcsv": _Score("deepcsv", "CMS's deep network on six tracks and a vertex: P(b) + P(bb)"),
    "deepcsv_cvsl": _Score("deepcsv", "DeepCSV for c against light jets"),
    "deepcsv_cvsb": _Score("deepcsv", "DeepCSV for c against b jets"),
    **{f"deepcsv_{name}": _Score("deepcsv", f"DeepCSV's P({name})") for name in DEEPCSV_CLASSES},
    "soft_muon": _Score("soft_muon", "trees on a muon in the jet; 0 without one"),
    "soft_electron": _Score("soft_electron", "trees on an electron in the jet; 0 without one"),
    "cmvav2": _Score("cmvav2", "trees on JP, JBP, both soft-lepton taggers and both CSVv2"),
    "charm": _Score("charm", "CMS's charm tagger: stores cvsl and cvsb, and is calibrated as charm_m"),
    "cvsl": _Score("charm", "the charm tagger against light jets"),
    "cvsb": _Score("charm", "the charm tagger against b jets"),
    **{f"charm_{p.lower()}": _Score("charm", f"above 0 for a jet that passes both cuts of point {p}") for p in "LMT"},
    "double_b": _Score("double_b", "trees for H -> bb in fat jets"),
    "mv2c10": _Score("mv2c10", "ATLAS's trees on impact-parameter likelihoods, a vertex and the decay chain"),
    "mv2c10_flat": _Score("mv2c10", "MV2c10 as a percentile of b jets of the same pT, for flat-efficiency points"),
    "qg_ntrack": _Score("qg_ntrack", "few tracks, as a percentile of quark jets of the same pT"),
    "qg_bdt": _Score("qg_bdt", "trees on pT, n_track, width and C1, as a percentile of quark jets of the same pT"),
    "transformer": _Score("transformer", "a track transformer, trained with track origins and vertex pairs"),
    **{f"transformer_{name}": _Score("transformer", f"its P({name})") for name in ("b", "c", "light")},
}
TAGGERS = {name: score.description for name, score in _SCORES.items()}

_OWN_KEYS = ("inputs", "collection", "uses_soft_muons", "name", "working_points", "max_tracks", "column")
_COLLECTIONS = {"ak8": "fat_jets", "subjets": "subjets", "track_jets": "track_jets"}
_WITH_MUONS = ("soft_muon", "cmvav2", "charm")
_WITHOUT_LIFETIME = ("qg_ntrack", "qg_bdt")


@dataclass(frozen=True)
class TrainedTagger:
    """One score of a model."""

    name: str
    model: Model
    output: str
    collection: str = "jets"
    side: Side | None = None

    @property
    def tables(self) -> tuple[str, ...]:
        if self.model.algorithm in _WITHOUT_LIFETIME:
            return TAGGING_TABLES[:1]
        return TAGGING_TABLES[:2] if self.model.algorithm == "jp" else TAGGING_TABLES

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.model.fingerprint, self.output, self.collection, self.side)

    @property
    def working_points(self) -> Mapping[str, float]:
        return self.model.working_points.get(self.output, {})

    @property
    def uses_soft_muons(self) -> bool:
        return self.model.algorithm in _WITH_MUONS

    def score(self, batch: Batch) -> Array:
        return self.score_of(Jets(batch, self.collection))

    def score_of(self, jets: Jets) -> Array:
        return jets.side(self.side).scores(self.model)[self.output]

    def signed(self, side: Side) -> Self:
        if self.model.algorithm in (*_WITHOUT_LIFETIME, "double_b"):
            raise InputError(f"{self.output} has no {side} version: it uses no impact parameters about the jet's axis")
        return replace(self, name=f"{self.name.removesuffix(f'_{self.side}')}_{side}", side=side)


def scores_of(taggers: Sequence[AnyTagger], tables: Batch) -> dict[str, Array]:
    """The scores of taggers of one collection. Each sees only its tables, and shipped ones share their work."""
    shared = Jets({name: tables[name] for name in TAGGING_TABLES if name in tables}, taggers[0].collection)
    return {
        tagger.name: tagger.score_of(shared)
        if isinstance(tagger, TrainedTagger)
        else tagger.score({name: tables[name] for name in tagger.tables})
        for tagger in taggers
    }


def algorithm_of(name: str) -> str:
    """The algorithm that gives a tagger's score."""
    return _SCORES[choose("tagger", name, _SCORES)].algorithm


@cache
def shipped_model(algorithm: str, detector: str) -> Model:
    path = MODELS / detector / f"{algorithm}.json"
    if not path.is_file():
        cards = " and ".join(file.parent.name for file in sorted(MODELS.glob(f"*/{path.name}")))
        raise InputError(f"{algorithm} is shipped for {cards or 'no card'}, not for {detector}")
    return Model.load(path, MODELS)


def tagger_of(model: Model, name: str | None = None) -> TrainedTagger:
    """A model's main score, or the one named NAME[_ak8|_subjets|_track_jets][_negative|_positive]."""
    output, collection, side = _parts(name or model.algorithm)
    output = "charm_m" if output == "charm" else output
    if model.algorithm == "double_b" and collection:
        raise InputError("double_b scores fat jets, and takes no collection after its name")
    default = "fat_jets" if model.algorithm == "double_b" else "jets"
    label = f"{output}_{collection}" if collection else output
    tagger = TrainedTagger(label, model, output, _COLLECTIONS.get(collection, default))
    return tagger if side is None else tagger.signed(side)


def for_collection(name: str, collection: str) -> str:
    """The name of a shipped tagger when it scores another collection."""
    suffix = next((suffix for suffix, own in _COLLECTIONS.items() if own == collection), None)
    return f"{name}_{suffix}" if suffix else name


def _parts(name: str) -> tuple[str, str, Side | None]:
    rest = name.lower()
    side = next((side for side in SIDES if rest.endswith(f"_{side}")), None)
    rest = rest.removesuffix(f"_{side}") if side else rest
    collection = next((suffix for suffix in _COLLECTIONS if rest.endswith(f"_{suffix}")), "")
    return choose("tagger", rest.removesuffix(f"_{collection}") if collection else rest, _SCORES), collection, side


def _from_file(path: Path, detector: str) -> AnyTagger:
    """A script that defines `tagger`, a model of `tagbed train`, or an ONNX file: salt's, or one with a JSON file."""
    if not path.is_file():
        raise InputError(f"cannot read the tagger {path}: there is no such file")
    if path.suffix.lower() == ".py":
        found = defined_by(path, "tagger")
        if not isinstance(found, AnyTagger):
            raise InputError(f"{path} must define tagger = tagbed.Tagger(...)")
        return found
    if path.suffix.lower() == ".onnx" and not path.with_suffix(".json").exists():
        return Tagger(path)
    path = path if path.suffix.lower() == ".json" else path.with_suffix(".json")
    description = read_description(path)
    if "algorithm" in description:
        model = Model.load(path, MODELS)
        if model.training["detector"] != detector:
            raise InputError(f"{path} was trained for {model.training['detector']}, not for {detector}")
        return tagger_of(model)
    options = {choose(f"key of {path}", key, _OWN_KEYS): value for key, value in description.items()}
    return Tagger(path.with_suffix(".onnx"), options.pop("inputs", ()), **options)


def find_tagger(tagger: str | PathLike[str] | AnyTagger, detector: str) -> AnyTagger:
    """A shipped tagger by name, as trained for a shipped card; one from a file; or any tagger, as it is."""
    if isinstance(tagger, str | PathLike):
        if Path(tagger).suffix.lower() in (".json", ".onnx", ".py"):
            return _from_file(as_path(tagger), detector)
        return tagger_of(shipped_model(algorithm_of(_parts(str(tagger))[0]), detector), str(tagger))
    if not isinstance(tagger, AnyTagger):
        raise InputError("a tagger is a name, a file, or a model wrapped in tagbed.Tagger")
    return tagger


def find_taggers(taggers: Iterable[str | AnyTagger] | None, card: Card, kept: Collection[str] = ()) -> list[AnyTagger]:
    """Those whose scores a sample stores: by default the card's, with those of the further collections `kept`."""
    if taggers is None:
        taggers = [*card.taggers.jets]
        taggers += card.taggers.fat_jets if "fat_jets" in kept else ()
        taggers += card.taggers.track_jets if "track_jets" in kept else ()
    found: dict[str, AnyTagger] = {}
    for wanted in taggers:
        is_charm = isinstance(wanted, str) and wanted.lower() == "charm"
        for own in (find_tagger(part, card.base) for part in (("cvsl", "cvsb") if is_charm else (wanted,))):
            earlier = found.setdefault(own.name, own)
            if earlier is not own and not (own.fingerprint and own.fingerprint == earlier.fingerprint):
                raise InputError(f"two taggers are named {own.name!r}, so one's scores would replace the other's")
    return list(found.values())


def target_of(name: str) -> tuple[str, ...]:
    """The jets that a score is meant to pick, then those that it is meant to reject."""
    if name.startswith("qg_"):
        return "quark", "gluon"
    if "cvsb" in name:
        return "c", "b"
    return ("c", "light", "b") if "cvsl" in name or name.startswith("charm_") else ("b", "light", "c")


def collection_of(name: str, otherwise: str) -> tuple[str, str]:
    """A shipped tagger's stored name and its jets. Any other name stays, and has the collection given."""
    try:
        output, suffix, _ = _parts(name)
    except InputError:
        return name, otherwise
    return name.lower(), "fat_jets" if output == "double_b" else _COLLECTIONS.get(suffix, "jets")


def uses_soft_muons(name: str) -> bool:
    """Whether a shipped tagger of this name does."""
    return any(name.startswith(own) and score.algorithm in _WITH_MUONS for own, score in _SCORES.items())
