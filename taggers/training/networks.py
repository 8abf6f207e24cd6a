"""What all networks share: input scaling, the fit, and the export to ONNX."""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tagbed.core.tables import Array

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_HELD_OUT = 0.05
_ROWS_FOR_SCALES = 100_000

Loss = Callable[[Array], Tensor]  # of the jets with these indices


class Standardised(nn.Module):
    """Tames each input's tails with asinh, gives it mean 0 and RMS 1, and then sets what is missing to 0."""

    scale: Tensor
    mean: Tensor
    width: Tensor

    def __init__(self, inputs: Array) -> None:
        super().__init__()
        sample = np.ma.masked_invalid(inputs[:: 1 + len(inputs) // _ROWS_FOR_SCALES].astype(np.float64))
        scale = np.ma.median(np.ma.masked_equal(np.abs(sample), 0), axis=0).filled(1.0)
        tamed = np.ma.arcsinh(sample / scale)
        width = np.ma.masked_less(tamed.std(axis=0), 1e-6).filled(1.0)
        for name, values in {"scale": scale, "mean": tamed.mean(axis=0).filled(0.0), "width": width}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = inputs / self.scale
        tamed = torch.sign(scaled) * torch.log(scaled.abs() + torch.sqrt(scaled * scaled + 1))
        return torch.where(torch.isnan(inputs), 0.0, (tamed - self.mean) / self.width)


def tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values)).to(DEVICE)


def perceptron(sizes: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def fit(
    network: nn.Module, loss: Loss, groups: Array, rng: np.random.Generator, epochs: int, size: int, rate: float
) -> None:
    """AdamW over one cycle of the learning rate, keeping the epoch that does best on held-out jets.

    `groups` has a number for each jet, and a batch of at most `size` jets is drawn from one group.
    """
    held_out = rng.permutation(len(groups)) < max(1, _HELD_OUT * len(groups))

    def batches(mask: Array) -> list[Array]:
        members = (rng.permutation(np.flatnonzero(mask & (groups == group))) for group in np.unique(groups[mask]))
        parts = [part for rows in members for part in np.array_split(rows, -(-len(rows) // size))]
        return [parts[k] for k in rng.permutation(len(parts))]

    network.to(DEVICE)
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.02, fused=True)
    steps = epochs * len(batches(~held_out)) + 20
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1, final_div_factor=100)
    best, least, checked = copy.deepcopy(network.state_dict()), np.inf, batches(held_out)
    for epoch in range(epochs):
        for rows in batches(~held_out):
            optimiser.zero_grad()
            torch.autograd.backward(loss(rows))
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            total = sum(float(loss(rows)) * len(rows) for rows in checked) / held_out.sum()
        logging.getLogger(__name__).debug("epoch %d: held-out loss %.4f", epoch + 1, total)
        if total < least:
            best, least = copy.deepcopy(network.state_dict()), total
    network.load_state_dict(best)
    network.cpu()


def exported(network: nn.Module, example: Mapping[str, Array]) -> bytes:
    """As an ONNX graph whose inputs have these names, for any number of jets and of tracks."""
    jets, tracks = torch.export.Dim("n_jets"), torch.export.Dim("n_tracks")
    shapes: Any = tuple({0: jets, 1: tracks} if name in ("tracks", "mask") else {0: jets} for name in example)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(),
            tuple(torch.tensor(values) for values in example.values()),
            input_names=list(example),
            output_names=["probabilities"],
            dynamic_shapes=shapes,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.input, *proto.graph.output):
        part.ClearField("metadata_props")  # they hold stack traces, with this machine's paths
    return bytes(proto.SerializeToString())
