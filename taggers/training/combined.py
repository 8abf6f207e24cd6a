"""CSV, CSVv2 and DeepCSV (CMS section 5.1).

CSV and CSVv2 have one form. In each vertex category they estimate the likelihood ratio of b jets to c jets and to
light jets, multiply it by the ratio of the category's shares among those flavours in ttbar at that pT and eta, and
add the two posterior probabilities as 1 : 3. CSV multiplies one histogram for each input; CSVv2 has a network.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array
from tagbed.taggers.inputs.combined import N_KINEMATIC_BINS
from tagbed.taggers.model import Model
from tagbed.taggers.training.jets import Examples, Task, balanced, examples, spectrum_bins
from tagbed.taggers.training.networks import DEVICE, Standardised, exported, fit, perceptron, tensor

_N_CATEGORIES, _CHARM_SHARE = 3, 0.25
_CSV_BINS = 16
_PRIOR_JETS = 100  # a kinematic bin is filled up with this many jets from all bins, which matters where it has few


def _densities(counts: Array) -> Array:
    """From counts [..., kinematic bin, value] to logarithms of shares of the values."""
    overall = counts.sum(axis=-2, keepdims=True) + 0.5
    counts = counts + _PRIOR_JETS * overall / overall.sum(axis=-1, keepdims=True)
    return np.asarray(np.log(counts / counts.sum(axis=-1, keepdims=True)), np.float32)


def _counts(shape: tuple[int, ...], *places: Array) -> Array:
    cells = np.ravel_multi_index([place.astype(np.int64) for place in places], shape)
    return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)


class _InCategories(nn.Module):
    """The first two inputs are the category and the kinematic bin. A part gives ln(b / c) and ln(b / light)."""

    shares: Tensor

    def __init__(self, parts: Sequence[nn.Module], ttbar: Examples) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        counts = _counts((3, N_KINEMATIC_BINS, _N_CATEGORIES), ttbar.flavour, ttbar.inputs[:, 1], ttbar.inputs[:, 0])
        shares = _densities(counts)
        self.register_buffer("shares", torch.tensor(shares[0] - shares[1:]).permute(1, 2, 0).reshape(-1, 2))

    def forward(self, inputs: Tensor) -> Tensor:
        ratios = self.shares[(inputs[:, 1] * _N_CATEGORIES + inputs[:, 0]).long()]
        for category, part in enumerate(self.parts):
            ratios = ratios + torch.where(inputs[:, :1] == category, part(inputs), 0.0)
        posterior = 1 / (1 + torch.exp(-ratios))
        return _CHARM_SHARE * posterior[:, :1] + (1 - _CHARM_SHARE) * posterior[:, 1:]


class _Histograms(nn.Module):
    """Bin 0 of an input holds the jets that lack it, and the others about equal numbers."""

    edges: Tensor
    ratios: Tensor
    starts: Tensor

    def __init__(self, jets: Examples) -> None:
        super().__init__()
        values, levels = jets.inputs[:, 2:], np.linspace(0, 1, _CSV_BINS + 1)[1:-1]
        weight = balanced(np.zeros(len(values), np.int64), jets.flavour, (1, 1, 1))
        edges = np.full((values.shape[1], _CSV_BINS), -np.inf, np.float32)
        for column_edges, column in zip(edges, values.T, strict=True):
            known = ~np.isnan(column)
            column_edges[1:] = quantiles(column[known], weight[known], levels)
        places = (values[:, :, None] > edges).sum(axis=2)
        shape = (3, values.shape[1], N_KINEMATIC_BINS, _CSV_BINS + 1)
        counts = _counts(shape, jets.flavour[:, None], np.arange(shape[1]), jets.inputs[:, 1:2], places)
        densities = _densities(counts)
        densities[:, np.isnan(values).all(axis=0)] = 0.0
        self.register_buffer("edges", torch.tensor(edges))
        self.register_buffer("ratios", torch.tensor(densities[0] - densities[1:]).reshape(2, -1).T.contiguous())
        self.register_buffer("starts", torch.arange(shape[1]) * shape[2] * shape[3])

    def forward(self, inputs: Tensor) -> Tensor:
        places = (inputs[:, 2:, None] > self.edges).float().sum(dim=2) + inputs[:, 1:2] * (_CSV_BINS + 1)
        return functional.embedding(self.starts + places.long(), self.ratios).sum(dim=1)


class _Networks(nn.Module):
    """Two perceptrons on the inputs that a category has, each with twice as many hidden nodes."""

    used: Tensor

    def __init__(self, jets: Examples, rng: np.random.Generator) -> None:
        super().__init__()
        used = 2 + np.flatnonzero([len(np.unique(column)) > 1 for column in jets.inputs[:, 2:].T])
        self.register_buffer("used", torch.tensor(used))
        self.standardised = Standardised(jets.inputs[:, used])
        self.networks = nn.ModuleList(perceptron((len(used), 2 * len(used), 1), nn.Tanh) for _ in range(2))
        inputs = self.standardised(torch.tensor(jets.inputs[:, used])).to(DEVICE)
        for background, network in enumerate(self.networks, start=1):
            own = np.isin(jets.flavour, (0, background))
            _fit_classes(network, inputs[tensor(own)], jets.where(own), rng)

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = self.standardised(inputs.index_select(1, self.used))
        return torch.cat([network(scaled) for network in self.networks], dim=1)


def _fit_classes(network: nn.Module, inputs: Tensor, jets: Examples, rng: np.random.Generator) -> None:
    is_b = jets.flavour == 0
    weight, target = tensor(balanced(spectrum_bins(jets.jets), 1 - is_b, (1, 1))), tensor(is_b.astype(np.float32))

    def loss(rows: Array) -> Tensor:
        return functional.binary_cross_entropy_with_logits(network(inputs[rows])[:, 0], target[rows], weight[rows])

    fit(network, loss, np.zeros(len(inputs)), rng, epochs=30, size=512, rate=1e-2)


def csv(task: Task) -> Model:
    """CSV, or either CSVv2."""
    torch.manual_seed(task.seed)
    rng, jets = np.random.default_rng(task.seed), examples(task, task.untrained, ["multijet"])
    in_category = [jets.where(jets.inputs[:, 0] == category) for category in range(_N_CATEGORIES)]
    parts = [_Histograms(own) if task.algorithm == "csv" else _Networks(own, rng) for own in in_category]
    network = _InCategories(parts, examples(task, task.untrained, ["ttbar"]))
    return replace(task.untrained, graph=exported(network, {"inputs": jets.inputs[:5]}))


def deepcsv(task: Task) -> Model:
    """Four layers of 100 rectified nodes and five classes, with b : c : light = 2 : 1 : 4."""
    torch.manual_seed(task.seed)
    jets = examples(task, task.untrained, ["ttbar", "multijet"])
    standardised, layers = Standardised(jets.inputs), perceptron((len(jets.names), 100, 100, 100, 100, 5), nn.ReLU)
    hadrons = np.select(
        [jets.flavour == 0, jets.flavour == 1], [jets.labels["n_b_hadrons"], jets.labels["n_c_hadrons"]]
    )
    inputs, target = standardised(torch.tensor(jets.inputs)).to(DEVICE), tensor(2 * jets.flavour + (hadrons > 1))
    weight = tensor(balanced(spectrum_bins(jets.jets), jets.flavour, (2, 1, 4)))

    def loss(rows: Array) -> Tensor:
        return (functional.cross_entropy(layers(inputs[rows]), target[rows], reduction="none") * weight[rows]).mean()

    fit(layers, loss, np.zeros(len(inputs)), np.random.default_rng(task.seed), epochs=14, size=512, rate=4e-3)
    network = nn.Sequential(standardised, layers, nn.Softmax(dim=1))
    return replace(task.untrained, graph=exported(network, {"inputs": jets.inputs[:5]}))
