"""A track transformer after ATLAS's GN2, small enough to train on a CPU.

Each track is a token, and one more holds the jet's kinematics and gathers the verdict. Two further tasks, which the
exported graph leaves out, tell each track's origin and which pairs of tracks share a vertex.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tagbed.core.schema.tracking import FAKE, OTHER_SECONDARY
from tagbed.core.tables import Array, concatenate
from tagbed.taggers.algorithms import transformer_inputs
from tagbed.taggers.inputs.padded import JetsWithTracks
from tagbed.taggers.model import Model
from tagbed.taggers.training.jets import Task, balanced, flavour_classes, spectrum_bins
from tagbed.taggers.training.networks import DEVICE, Standardised, exported, fit, perceptron, tensor

_WIDTH, _HEADS, _LAYERS, _VERTEX_WIDTH = 64, 4, 3, 8
_EPOCHS, _BATCH, _RATE = 8, 256, 3e-3
_SHARES = (2, 1, 3)  # of b, c and light jets
_ORIGIN_WEIGHT, _PAIR_WEIGHT = 0.5, 1.0
_CHARM_SHARE = 0.3  # f_c of the score: more rejects more c jets and fewer light ones


class _Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.digest = nn.Sequential(nn.LayerNorm(_WIDTH), perceptron((_WIDTH, 2 * _WIDTH, _WIDTH), nn.ReLU))

    def forward(self, tokens: Tensor, hidden: Tensor) -> Tensor:
        query, key, value = self.attend(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attention = torch.softmax(query @ key.transpose(2, 3) * (_WIDTH // _HEADS) ** -0.5 + hidden, dim=3)
        tokens = tokens + self.merge((attention @ value).transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.digest(tokens)
        return result


class _Transformer(nn.Module):
    def __init__(self, inputs: JetsWithTracks) -> None:
        super().__init__()
        self.scale_jets, self.scale_tracks = Standardised(inputs.jets), Standardised(inputs.tracks)
        self.embed_jet = nn.Linear(inputs.jets.shape[1], _WIDTH)
        self.embed_tracks = perceptron((inputs.tracks.shape[1], 2 * _WIDTH, _WIDTH), nn.ReLU)
        self.layers, self.norm = nn.ModuleList(_Layer() for _ in range(_LAYERS)), nn.LayerNorm(_WIDTH)
        self.flavour = perceptron((2 * _WIDTH, _WIDTH, 3), nn.ReLU)
        self.origin, self.vertex = nn.Linear(_WIDTH, OTHER_SECONDARY + 1), nn.Linear(_WIDTH, _VERTEX_WIDTH)
        self.pair_bias = nn.Parameter(torch.tensor(2.0))

    def encode(self, jets: Tensor, tracks: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """From scaled inputs to the flavours' logits and the tracks' tokens."""
        jet, present = self.embed_jet(jets)[:, None], mask.to(jets.dtype)
        tokens = torch.cat([jet, jet + self.embed_tracks(tracks)], dim=1)
        hidden = functional.pad((present - 1) * 1e4, (1, 0))[:, None, None]
        for layer in self.layers:
            tokens = layer(tokens, hidden)
        tokens = self.norm(tokens)
        summed = (tokens[:, 1:] * present[:, :, None]).sum(dim=1) / 8
        return self.flavour(torch.cat([tokens[:, 0], summed], dim=1)), tokens[:, 1:]

    def pairs(self, tokens: Tensor) -> Tensor:
        """The logit that two tracks share a vertex falls with their distance in a learnt space."""
        points = self.vertex(tokens).float()
        with torch.autocast(DEVICE.type, enabled=False):
            square = points.square().sum(dim=2)
            logits: Tensor = self.pair_bias + 2 * points @ points.transpose(1, 2) - square[:, None] - square[:, :, None]
        return logits

    def forward(self, jets: Tensor, tracks: Tensor, mask: Tensor) -> Tensor:
        return torch.softmax(self.encode(self.scale_jets(jets), self.scale_tracks(tracks), mask)[0], dim=1)


def transformer(task: Task) -> Model:
    torch.manual_seed(task.seed)
    samples = task.card.taggers.transformer_samples
    batch = concatenate(task.sample(name) for name in samples)
    flavour = np.concatenate([flavour_classes(task.labelled(name)) for name in samples])
    inputs, kept, lengths = transformer_inputs(batch)
    truth, used = batch["jet_track_labels"].rows[kept], np.flatnonzero(flavour >= 0)
    weight = tensor(balanced(spectrum_bins(batch["jets"].rows[used]), flavour[used], _SHARES))
    del batch

    network = _Transformer(inputs)
    jets = network.scale_jets(torch.from_numpy(inputs.jets)).to(DEVICE)
    tracks = torch.cat([network.scale_tracks(part) for part in torch.from_numpy(inputs.tracks).split(10**5)]).to(DEVICE)
    target, origin = tensor(flavour[used]), tensor(np.append(truth["origin"], -1).astype(np.int64))
    vertex = tensor(np.append(np.where(truth["origin"] > FAKE, truth["true_vertex"], -1), -1))
    half = DEVICE.type == "cuda" or torch.cpu._is_avx512_bf16_supported()

    def loss(rows: Array) -> Tensor:
        places, mask = map(tensor, inputs.places(used[rows], lengths[used[rows[0]]]))
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=half):
            logits, tokens = network.encode(jets[used[rows]], tracks[places], mask)
            origins, pairs = network.origin(tokens).float(), network.pairs(tokens)
        of_jets = functional.cross_entropy(logits.float(), target[rows], reduction="none") * weight[rows]
        of_tracks = functional.cross_entropy(
            origins.flatten(0, 1), origin[places].flatten(), ignore_index=-1, reduction="sum"
        )
        own = vertex[places]
        shared = (own[:, None] == own[:, :, None]) & (own[:, None] >= 0)
        counted = (mask[:, None] & mask[:, :, None]).triu(1)
        of_pairs = functional.binary_cross_entropy_with_logits(pairs, shared.float(), counted.float(), reduction="sum")
        further = _ORIGIN_WEIGHT * of_tracks / mask.sum().clamp(1) + _PAIR_WEIGHT * of_pairs / counted.sum().clamp(1)
        return of_jets.mean() + further

    fit(network, loss, lengths[used], np.random.default_rng(task.seed), _EPOCHS, _BATCH, _RATE)
    graph = exported(network, inputs.padded(used[:5], 7)._asdict())
    return replace(task.untrained, graph=graph).with_constants(charm_share=_CHARM_SHARE)
