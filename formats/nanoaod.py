"""NanoAOD, as coffea's NanoAODSchema reads it: a tree of events, in GeV and cm. `calibrate` expects its names."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from tagbed.core.schema.collections import table_name
from tagbed.core.tables import Array, Batch, Table
from tagbed.core.units import cm

TREE = "Events"
COLLECTIONS = {"jets": "Jet", "fat_jets": "FatJet", "subjets": "SubJet", "track_jets": "TrackJet"}
LEPTONS = {"muons": "Muon", "electrons": "Electron"}

# Where a column's or a tagger's branch has another name than tagbed's.
_NAMES = {
    "flavour": "hadronFlavour",
    "parton_flavour": "partonFlavour",
    "n_b_hadrons": "nBHadrons",
    "n_c_hadrons": "nCHadrons",
    "n_constituents": "nConstituents",
    "soft_drop_mass": "msoftdrop",
    "fat_jet": "fatJetIdx",
    **{f"tau_{n}": f"tau{n}" for n in (1, 2, 3)},
    **dict.fromkeys(("csvv2", "csvv2_ak8", "csvv2_subjets"), "btagCSVV2"),
    "cmvav2": "btagCMVA",
    "deepcsv": "btagDeepB",
    "double_b": "btagHbb",
    "muons.isolation": "pfRelIso04_all",
    "electrons.isolation": "pfRelIso03_all",
    "muons.id": "tightId",
    "electrons.id": "cutBased",
}
_OF_EVENTS = {
    "events.run": "run",
    "events.block": "luminosityBlock",
    "events.number": "event",
    "events.weight": "genWeight",
    "crossing.mean_pileup": "Pileup_nTrueInt",
    "crossing.rho": "fixedGridRhoFastjetAll",
    "crossing_labels.n_pileup": "Pileup_nPU",
    "met.pt": "MET_pt",
    "met.phi": "MET_phi",
}
# Version 15 has renamed these.
_LATER_NAMES = {"MET_pt": "PFMET_pt", "MET_phi": "PFMET_phi"}
_VARIATION = "Variation_"
# In a branch's name ROOT reads brackets as an array's size, and coffea drops one with a comma or an exclamation mark.
_TO_ESCAPE = re.compile(r"[\[\],!]|%(?=[0-9A-Fa-f]{2})")
_LEPTON_COLUMNS = ("pt", "eta", "phi", "mass", "charge", "isolation", "isolated")


def branch(table: str, column: str) -> str:
    """The branch for a column of events, of leptons, or of a jet collection with its labels and scores."""
    key = f"{table}.{column}"
    return _OF_EVENTS.get(key) or f"{(COLLECTIONS | LEPTONS)[table]}_{_NAMES.get(key, _NAMES.get(column, column))}"


def branches(table: str, column: str) -> list[str]:
    """The names that the branch has had in any version."""
    name = branch(table, column)
    return [name, _LATER_NAMES[name]] if name in _LATER_NAMES else [name]


def variation_branch(name: str) -> str:
    """The branch for a weight variation. The few characters that it cannot hold are written as in a URL."""
    return _VARIATION + _TO_ESCAPE.sub(lambda match: quote(match[0]), name)


def variations_in(names: Iterable[str]) -> dict[str, str]:
    """The weight variations that these branches hold, each with its branch."""
    return {unquote(name.removeprefix(_VARIATION)): name for name in names if name.startswith(_VARIATION)}


def _stored(column: Array) -> Array:
    return np.ascontiguousarray(column, {"f": "f4", "i": "i4", "b": "?"}[column.dtype.kind])


def _lists(batch: Batch) -> Iterable[tuple[str, Table, dict[str, Array]]]:
    """Each collection's prefix, its table, and its branches without the prefix."""

    def named(own: str, table: Table, columns: Iterable[str]) -> dict[str, Array]:
        return {branch(own, column).partition("_")[2]: table[column] for column in columns}

    for name in (name for name in COLLECTIONS if name in batch):
        parts = [batch[own] for part in ("jets", "jet_labels", "scores") if (own := table_name(name, part)) in batch]
        columns = {key: value for part in parts for key, value in named(name, part, part.columns).items()}
        yield COLLECTIONS[name], batch[name], columns | {"rawFactor": 1 - batch[name]["raw_pt"] / batch[name]["pt"]}
    for (name, prefix), code in zip(LEPTONS.items(), (13, 11), strict=True):
        yield prefix, batch[name], named(name, batch[name], _LEPTON_COLUMNS) | {"pdgId": -code * batch[name]["charge"]}
    vector, vertices = ("pt", "eta", "phi", "mass"), batch["secondary_vertices"]
    lengths = {"x": "x", "y": "y", "z": "z", "dlen": "flight3d", "dxy": "flight2d"}
    others = {"dlenSig": "flight3d_significance", "dxySig": "flight2d_significance", "ntracks": "n_tracks"}
    columns = {key: vertices[own] / cm for key, own in lengths.items()} | {
        key: vertices[own] for key, own in others.items()
    }
    yield "SV", vertices, columns | {key: vertices[key] for key in (*vector, "chi2")}
    truth = batch["truth_jets"]
    yield "GenJet", truth, {key: truth[key] for key in vector} | {"hadronFlavour": truth["flavour"]}
    if (particles := batch.get("particles")) is not None:
        pt, pz = np.hypot(particles["px"], particles["py"]), particles["pz"]
        mass = np.sqrt(np.maximum(particles["energy"] ** 2 - pt**2 - pz**2, 0))
        columns = {
            "pt": pt,
            "eta": np.arcsinh(pz / np.maximum(pt, 1e-9)),
            "phi": np.arctan2(particles["py"], particles["px"]),
        }
        links = {"pdgId": particles["pdg_id"], "status": particles["status"], "genPartIdxMother": particles["parent"]}
        yield "GenPart", particles, columns | {"mass": mass} | links


def _contents(batch: Batch, run: int) -> dict[str, Any]:
    import awkward as ak  # slow to import

    events, vertices = batch["events"], batch["vertices"]
    flat = {
        own: _stored(batch[table][column])
        for key, own in _OF_EVENTS.items()
        for table, column in [key.split(".")]
        if table != "events"
    }
    flat |= {"run": np.full(len(events), run, "u4"), "luminosityBlock": np.ones(len(events), "u4")}
    flat |= {"event": events["number"].astype("u8"), "genWeight": _stored(events["weight"])}
    flat |= {f"PV_{axis}": _stored(vertices[axis][vertices.offsets[:-1]] / cm) for axis in "xyz"} | {
        "PV_npvs": _stored(vertices.counts)
    }
    if "variations" in batch:
        flat |= {variation_branch(name): _stored(batch["variations"][name]) for name in batch["variations"].columns}
    if "trigger" in batch:
        paths = [name.removesuffix("_steps") for name in batch["trigger"].columns if name.endswith("_steps")]
        flat |= {f"HLT_{path}": _stored(batch["trigger"][path]) for path in paths}
    return flat | {
        prefix: ak.zip({name: ak.unflatten(_stored(column), table.counts) for name, column in columns.items()})
        for prefix, table, columns in _lists(batch)
    }


def write_nanoaod(path: Path, batches: Iterable[Batch], run: int, source: Mapping[str, str]) -> None:
    """`genWeight` is in pb, the tree Runs holds its sums and the cross section, and tagbed_KEY each of `source`."""
    import uproot  # slow to import

    sums = np.zeros(3)
    with uproot.recreate(path) as file:
        file.update({f"tagbed_{key}": text for key, text in source.items()})
        for batch in batches:
            contents, weight = _contents(batch, run), batch["events"]["weight"]
            if not sums[0]:  # assigning a dict would write an RNTuple, whose jets coffea gives no vector methods
                tree = file.mktree(
                    TREE,
                    {
                        name: own.dtype if isinstance(own, np.ndarray) else own.type.content
                        for name, own in contents.items()
                    },
                )
            tree.extend(contents)
            sums += np.array([len(weight), weight.sum(), weight @ weight])
        runs = {"run": np.array([run], "u4"), "genEventCount": sums[:1].astype("i8"), "genEventSumw": sums[1:2]}
        runs |= {"genEventSumw2": sums[2:], "crossSection": sums[1:2]}
        file.mktree("Runs", {name: own.dtype for name, own in runs.items()}).extend(runs)
