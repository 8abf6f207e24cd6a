"""Boosted decision trees on event kinematics, trained on the simulation that they are then applied to."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from tagbed.core.rounding import in_powers_of_two
from tagbed.core.tables import Array

_LEAST_EXAMPLES = 20  # of each class; with fewer, the output is constant
_TREES = {"max_iter": 40, "learning_rate": 0.15, "max_depth": 3, "min_samples_leaf": 40, "max_bins": 63}


@dataclass(frozen=True)
class Classifier:
    """One set of trees for each of two folds, trained on the other fold.

    No simulated event is scored by trees that have seen it, so simulation and data get the same distribution.
    """

    trees: tuple[Any, ...]

    @classmethod
    def train(cls, features: Array, fold: Array, is_signal: Array, weight: Array) -> Self:
        """Train on weights that are rounded to powers of two.

        Trees choose among tied splits by the last bits of the weights, and one other choice changes all later trees.
        Rounded weights keep their bits under any normalisation. They bias nothing, as the trees only sort events.

        Parameters
        ----------
        features
            The inputs, as [example, input].
        fold
            0 or 1 for each example.
        is_signal
            The class of each example.
        weight
            Its weight, whose sign is ignored.
        """
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

        def without(held_out: int) -> Any:
            rows = (fold != held_out) & (weight != 0)
            if np.bincount(is_signal[rows], minlength=2).min() < _LEAST_EXAMPLES:
                return None
            trees = HistGradientBoostingClassifier(**_TREES, early_stopping=False, random_state=0)
            return trees.fit(features[rows], is_signal[rows], in_powers_of_two(weight[rows]))

        with threadpool_limits(1):
            return cls((without(0), without(1)))

    def __call__(self, features: Array, fold: Array) -> Array:
        """The probability of being signal."""
        output = np.full(len(features), 0.5)
        with threadpool_limits(1):
            for held_out, trees in enumerate(self.trees):
                if trees is not None and np.any(rows := fold == held_out):
                    output[rows] = trees.predict_proba(features[rows])[:, 1]
        return output
