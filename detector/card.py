"""A detector as one TOML card: what reconstruction believes it to be."""

from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tagbed.core.errors import InputError, choose
from tagbed.core.settings import Section, flatten, read_toml

_CARDS = Path(__file__).with_name("cards")
_SHIPPED = {file.stem: read_toml(file) for file in sorted(_CARDS.glob("*.toml"))}
DETECTORS: dict[str, str] = {name: card.pop("description") for name, card in _SHIPPED.items()}

MAX_SURFACES = 64
_COARSEST = 3.0  # mm; far above any tracker's, and below what a value in micrometres would be
TRACKABLE = 0.9  # of `tracker.pt_min`; a softer particle's measured pT does not reach it


class Layer(Section):
    """A thin surface of material, with or without sensors."""

    name: str = Field(description="a card that extends another replaces the layer of the same name")
    thickness: float = Field(ge=0, le=1, description="radiation lengths at normal incidence")
    sensor: Literal["none", "pixel", "strip"] = Field("none", description="what it measures with")
    resolution: tuple[float, float] = Field((0.0, 0.0), description="mm, in r-phi and in z (barrel) or r (disk)")
    pitch: tuple[float, float] = Field((0.0, 0.0), description="mm, the size of a pixel")
    efficiency: float = Field(0.99, ge=0, le=1, description="chance that a crossing gives a hit")

    @model_validator(mode="after")
    def _sensors_are_described(self) -> Self:
        if max(self.resolution[0], *self.pitch) > _COARSEST:
            raise ValueError(
                f"layer {self.name!r}: pitch and the r-phi resolution are in mm, and at most {_COARSEST:g}"
            )
        if self.sensor != "none" and min(self.resolution) <= 0:
            raise ValueError(f"layer {self.name!r}: both resolutions must be positive")
        if self.sensor == "pixel" and min(self.pitch) <= 0:
            raise ValueError(f"layer {self.name!r}: both pixel pitches must be positive")
        return self


class Barrel(Layer):
    radius: float = Field(gt=0, description="mm")
    half_length: float = Field(gt=0, description="mm")
    end_thickness: float = Field(1.0, ge=0, description="factor on the thickness at the ends, reached as z^2")


class Disk(Layer):
    """A pair of disks, at +z and -z."""

    z: float = Field(gt=0, description="mm")
    radii: tuple[float, float] = Field(description="mm, inner and outer")

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if not 0 < self.radii[0] < self.radii[1]:
            raise ValueError(f"layer {self.name!r}: radii must be positive, the inner one first")
        return self


class Beam(Section):
    width: float = Field(gt=0, le=1, description="mm, Gaussian width of the luminous region in x and y")
    length: float = Field(gt=0, le=200, description="mm, its Gaussian width in z")


class Tracker(Section):
    field: float = Field(gt=0, le=10, description="T, uniform along z")
    eta_max: float = Field(gt=0, le=4, description="acceptance for tracks")
    pt_min: float = Field(ge=0.1, le=10, description="GeV, the softest track that is reconstructed")
    min_hits: int = Field(ge=3, description="fewest hits on a track")
    sensor_thickness: float = Field(gt=0, le=1, description="mm of silicon in a pixel, which sets cluster sizes")
    hit_tails: float = Field(ge=0, le=0.3, description="share of hits with a power-law error, from delta rays")
    misalignment: float = Field(
        ge=0, le=1, description="share of a pixel's resolution, in quadrature, that is a shift of its whole module"
    )
    weak_mode: float = Field(
        ge=0, le=1, description="mm, RMS of a shift as sin(2 phi) that all pixel layers share and no fit can see"
    )
    noise_hits: float = Field(ge=0, le=500, description="mean noise clusters in each pixel layer")
    split_efficiency: float = Field(ge=0, le=1, description="chance that a merged pixel cluster is split again")
    efficiency: float = Field(ge=0, le=1, description="chance to find a track that has two pixel hits")
    displaced_efficiency: float = Field(ge=0, le=1, description="the same without them, given six hits")
    fake_road: float = Field(ge=0, le=10, description="mm, half-width in r-phi of the road in which fakes find hits")


class Calorimeter(Section):
    """Resolutions are sigma / E = stochastic / sqrt(E / GeV) (+) constant."""

    radius: float = Field(gt=0, description="mm, inner face of the barrel")
    half_length: float = Field(gt=0, description="mm, inner face of the endcaps")
    eta_max: float = Field(gt=0, le=6, description="coverage")
    forward_eta: float = Field(gt=0, le=6, description="beyond it one coarse calorimeter takes all particles")
    n_towers: int = Field(ge=16, le=256, multiple_of=2, description="hadronic towers around phi; they are square")
    em_cells: int = Field(ge=1, le=8, description="electromagnetic cells along a tower's side")
    em_stochastic: float = Field(ge=0, description="electromagnetic resolution")
    em_constant: float = Field(ge=0, description="electromagnetic resolution")
    hadron_stochastic: float = Field(ge=0, description="hadronic resolution")
    hadron_constant: float = Field(ge=0, description="hadronic resolution")
    em_threshold: float = Field(gt=0, description="GeV, least transverse energy in a cell")
    hadron_threshold: float = Field(gt=0, description="GeV, least transverse energy in a tower")
    early_showers: float = Field(ge=0, le=1, description="share of hadrons that shower like an electron")


class MuonSystem(Section):
    eta_max: float = Field(gt=0, le=4, description="coverage")
    p_min: float = Field(gt=0, description="GeV, momentum that gets through the calorimeters")
    efficiency: float = Field(ge=0, le=1, description="chance that a muon leaves a stub")
    pt_resolution: float = Field(gt=0, le=1, description="relative, of a stub")
    scattering: float = Field(gt=0, description="GeV; a stub's eta and phi are off by this over its momentum")
    punch_through: float = Field(ge=0, le=1, description="chance that a charged hadron leaves a stub")


class JetConventions(Section):
    """What the experiment means by a jet, and by its flavour."""

    constituents: Literal["particle_flow", "calorimeter"] = Field(description="the default of reco.jet_constituents")
    further_finders: tuple[Literal["ivf_charm", "single", "chain"], ...] = Field(
        description="the vertex finders that run beside ivf and avr"
    )
    label: Literal["flavour", "cone_flavour"] = Field(description="the label by which a tagger's performance is given")
    eta_max: float = Field(gt=0, le=6, description="greatest |eta| of the jets that count in that performance")
    needs_jvt: bool = Field(description="whether they must also pass the jet vertex tagger")


class TaggerChoices(Section):
    """Which taggers go with the card."""

    jets: tuple[str, ...] = Field(description="the scores that a sample stores by default")
    fat_jets: tuple[str, ...] = Field(description="those that it also stores if it has fat jets")
    track_jets: tuple[str, ...] = Field(description="those that it also stores if it has track jets")
    algorithms: tuple[str, ...] = Field(description="those that `tagbed train all` trains")
    transformer_samples: tuple[str, ...] = Field(description="the training samples of the transformer")


def conventions_of(base: object) -> dict[str, Any]:
    """The tables `jets` and `taggers` of a shipped card, which go with its trained files."""
    card = _SHIPPED[choose("detector", str(base), DETECTORS)]
    return {"jets": card["jets"], "taggers": card["taggers"]}


class Card(Section):
    base: str = Field(description="the shipped card whose jet corrections and trained taggers apply")
    jets: JetConventions
    taggers: TaggerChoices
    beam: Beam
    tracker: Tracker
    calorimeter: Calorimeter
    muons: MuonSystem
    barrels: tuple[Barrel, ...] = Field(description="cylinders, from the inside out")
    disks: tuple[Disk, ...] = Field(description="disks, from the centre out")

    @cached_property
    def _text(self) -> str:
        return self.model_dump_json()

    def __hash__(self) -> int:
        """Each batch looks up what follows from its card, for which comparing all the layers is too slow."""
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Card) and self._text == other._text

    @model_validator(mode="before")
    @classmethod
    def _conventions_default_to_those_of_the_base(cls, values: Any) -> Any:
        """The card in a sample file of format 1 has none of its own."""
        if not isinstance(values, dict) or "base" not in values:
            return values
        return conventions_of(values["base"]) | values | {"base": choose("detector", values["base"], DETECTORS)}

    @model_validator(mode="after")
    def _trained_taggers_have_their_vertices(self) -> Self:
        needed = conventions_of(self.base)["jets"]["further_finders"]
        if missing := [finder for finder in needed if finder not in self.jets.further_finders]:
            raise ValueError(f"the taggers of {self.base} need {missing[0]} among jets.further_finders")
        return self

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        if len(self.barrels) + len(self.disks) > MAX_SURFACES:
            raise ValueError(f"a card may have at most {MAX_SURFACES} layers")
        if not any(barrel.sensor == "pixel" for barrel in self.barrels):
            raise ValueError("a card needs a pixel barrel")
        _check_order([(b.name, b.radius) for b in self.barrels] + [("calorimeter", self.calorimeter.radius)])
        _check_order([(d.name, d.z) for d in self.disks] + [("calorimeter", self.calorimeter.half_length)])
        return self


def _check_order(places: list[tuple[str, float]]) -> None:
    for (inner, at_inner), (outer, at_outer) in pairwise(places):
        if at_outer <= at_inner:
            raise InputError(f"layers out of order: {outer!r} at {at_outer} mm follows {inner!r} at {at_inner} mm")


@cache
def _shipped_card(name: str) -> Card:
    return Card.checked(_SHIPPED[name])


def _merged_layers(layers: tuple[Layer, ...], changes: Any, kind: type[Layer], position: str) -> list[dict[str, Any]]:
    """Layers with those of the same name changed, new ones put in their place, and `remove = true` taken out."""
    if not isinstance(changes, list) or not all(
        isinstance(c, dict) and isinstance(c.get("name"), str) for c in changes
    ):
        raise InputError(f"each entry of {kind.__name__.lower()}s is a table with a name")
    by_name, listed = {layer.name: layer.model_dump() for layer in layers}, []
    for change in changes:
        name = change["name"]
        if name in listed:
            raise InputError(f"layer {name!r} is listed twice")
        if change.pop("remove", False):
            del by_name[choose("layer", name, by_name)]
            continue
        try:
            own = {choose("setting", key, kind.model_fields): value for key, value in change.items()}
            by_name[name] = kind.checked(by_name.get(name, {}) | own).model_dump()
            if by_name[name]["sensor"] == "none" and "sensor" not in own and own.keys() & {"resolution", "pitch"}:
                raise InputError("it has a resolution or pitch, so say which sensor: pixel or strip")
        except InputError as error:
            raise InputError(f"layer {name!r}: {str(error).removeprefix(f'layer {name!r}: ')}") from None
        listed.append(name)
    _check_order([(name, by_name[name][position]) for name in listed])
    return sorted(by_name.values(), key=lambda layer: layer[position])


def load_card(detector: str | Path) -> Card:
    """A shipped card by name, or a TOML file that says which of them it `extends`."""
    path = Path(detector)
    if path.suffix.lower() != ".toml":
        try:
            return _shipped_card(choose("detector", str(detector), DETECTORS))
        except InputError as error:
            raise InputError(f"{error}. The name of your own card must end in .toml") from None
    changes = read_toml(path)
    changes.pop("description", None)
    try:
        if "extends" not in changes:
            raise InputError(f"a card starts with extends = one of {', '.join(map(repr, DETECTORS))}")
        card = _shipped_card(choose("detector", str(changes.pop("extends")), DETECTORS))
        layers = {
            "barrels": _merged_layers(card.barrels, changes.pop("barrels", []), Barrel, "radius"),
            "disks": _merged_layers(card.disks, changes.pop("disks", []), Disk, "z"),
        }
        conventions = flatten(conventions_of(changes.get("base", card.base)))
        return card.changed(conventions | flatten(changes) | layers)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
