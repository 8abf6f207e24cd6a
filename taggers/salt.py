"""An ONNX file as salt exports it: one jet a call, with its inputs and outputs named in its metadata."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np

from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array, Batch
from tagbed.formats.ftag_inputs import TRACK_SLOTS, jet_inputs, track_inputs
from tagbed.taggers.inputs.columns import jet_of, offsets_by_jet
from tagbed.taggers.model import session

# The shares of c and tau jets in the background of the b discriminant. They are our choice; light jets have the rest.
_BACKGROUND_SHARES = {"pc": 0.2, "ptau": 0.01}
_EPSILON = 1e-10  # as in atlas-ftag-tools, against a probability of 0


@dataclass(frozen=True)
class SaltModel:
    graph: bytes
    file: str  # for messages
    jet_columns: tuple[str, ...]
    track_columns: tuple[str, ...]
    outputs: dict[str, str]  # the graph's name for each of pb, pc, pu and ptau that it has

    @classmethod
    def of(cls, graph: bytes, file: str) -> Self | None:
        """None for a graph that salt did not export."""
        running = session(graph)
        if (metadata := running.get_modelmeta().custom_metadata_map.get("gnn_config")) is None:
            return None
        config = json.loads(metadata)
        if [len(config["inputs"]), len(config["input_sequences"]), len(running.get_inputs())] != [1, 1, 2]:
            raise InputError(f"{file} takes more or less than a jet and its tracks, which are all that tagbed gives it")
        of_jet, of_track = (
            tuple(variable["name"] for variable in config[kind][0]["variables"])
            for kind in ("inputs", "input_sequences")
        )
        named = {output.name.rpartition("_")[2]: output.name for output in running.get_outputs()}
        if not {"pb", "pu"} <= named.keys():
            raise InputError(f"{file} gives no probabilities of b and light jets, only {', '.join(named.values())}")
        outputs = {kind: named[kind] for kind in ("pb", "pu", *_BACKGROUND_SHARES) if kind in named}
        return cls(graph, file, of_jet, of_track, outputs)

    def _matrix(self, columns: dict[str, Array], names: tuple[str, ...]) -> Array:
        chosen = [columns[choose(f"input of {self.file}", name, columns)] for name in names]
        return np.column_stack(chosen).astype(np.float32)

    def discriminant(self, batch: Batch, rows: Array) -> Array:
        """ln(pb / (fc pc + ftau ptau + (1 - fc - ftau) pu)) of these jets."""
        owner = jet_of(batch, "jet_tracks")
        jets = self._matrix(jet_inputs(batch["jets"]), self.jet_columns)
        tracks = self._matrix(track_inputs(batch["jet_tracks"], batch["jets"].rows[owner]), self.track_columns)
        running, offsets, outputs = session(self.graph), offsets_by_jet(owner, batch), list(self.outputs.values())
        of_jet, of_tracks = (declared.name for declared in running.get_inputs())
        found = np.empty((len(rows), len(outputs)))
        for place, jet in enumerate(rows):  # the graph has no axis for several jets
            shown = tracks[offsets[jet] : offsets[jet + 1]][:TRACK_SLOTS]
            found[place] = running.run(outputs, {of_jet: jets[jet : jet + 1], of_tracks: shown})
        if not np.isfinite(found).all():
            raise InputError(f"{self.file} gave a probability that is not a finite number")
        probability = dict(zip(self.outputs, found.T, strict=True))
        shares = {kind: share for kind, share in _BACKGROUND_SHARES.items() if kind in probability}
        shares["pu"] = 1 - sum(shares.values())
        background = sum(share * probability[kind] for kind, share in shares.items())
        return np.asarray(np.log((probability["pb"] + _EPSILON) / (background + _EPSILON)))
