"""The matrix element method. docs/tth.md gives its formula, and an example."""

from tagbed.analysis.mem.transfer import TransferFunctions
from tagbed.analysis.mem.weights import Weights, matrix_element_weights

__all__ = ["TransferFunctions", "Weights", "matrix_element_weights"]
