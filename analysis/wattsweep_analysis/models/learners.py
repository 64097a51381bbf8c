"""Regression methods, kept as plain arrays once fitted, so that a model file needs no pickle."""

import json
from typing import Literal

import numpy as np

from wattsweep_analysis.models.observation import Array, Floats, Stored

Kernel = Literal["linear", "rbf", "poly"]


class SupportVectors(Stored):
    kernel: Kernel
    gamma: float
    degree: int
    vectors: Array
    weights: Array
    intercept: float

    @classmethod
    def fit(
        cls,
        inputs: Floats,
        targets: Floats,
        *,
        kernel: Kernel,
        c: float,
        epsilon: float,
        gamma: float = 1.0,
        degree: int = 1,
    ) -> "SupportVectors":
        from sklearn.svm import SVR

        svr = SVR(kernel=kernel, C=c, epsilon=epsilon, gamma=gamma, degree=degree)
        svr.fit(inputs, targets)
        return cls(
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            vectors=svr.support_vectors_,
            weights=svr.dual_coef_[0],
            intercept=float(svr.intercept_[0]),
        )

    def predict(self, inputs: Floats) -> Floats:
        vectors = self.vectors.reshape(-1, inputs.shape[1])  # a file keeps no shape of none
        products = inputs @ vectors.T
        if self.kernel == "rbf":
            squares = (inputs**2).sum(axis=1)[:, None] + (vectors**2).sum(axis=1)
            similarities = np.exp(-self.gamma * (squares - 2 * products))
        else:
            similarities = (self.gamma * products) ** self.degree
        predicted: Floats = similarities @ self.weights + self.intercept
        return predicted


class BoostedTrees(Stored):
    """Arrays are (trees, nodes). A leaf has no left child, and its threshold is its value."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    base: float

    @classmethod
    def fit(
        cls,
        inputs: Floats,
        targets: Floats,
        *,
        trees: int,
        depth: int,
        rate: float,
        min_child: float,
    ) -> "BoostedTrees":
        import xgboost

        base = float(np.float32(targets.mean()))
        parameters = {
            "max_depth": depth,
            "eta": rate,
            "min_child_weight": min_child,
            "base_score": base,
            "nthread": 1,
        }
        booster = xgboost.train(parameters, xgboost.DMatrix(inputs, targets, nthread=1), trees)
        grown = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"][
            "trees"
        ]
        size = max(len(tree["left_children"]) for tree in grown)
        left, right, feature, threshold = (
            np.array([tree[part] + [0] * (size - len(tree[part])) for tree in grown])
            for part in ("left_children", "right_children", "split_indices", "split_conditions")
        )
        return cls(left=left, right=right, feature=feature, threshold=threshold, base=base)

    def predict(self, inputs: Floats) -> Floats:
        left, right, feature = (part.astype(int) for part in (self.left, self.right, self.feature))
        # XGBoost compares in single precision.
        values, threshold = inputs.astype(np.float32), self.threshold.astype(np.float32)
        trees, rows = np.arange(len(left)), np.arange(len(inputs))[:, None]
        nodes = np.zeros((len(inputs), len(left)), dtype=int)
        for _ in range(left.shape[1]):
            at = trees, nodes
            is_split = left[at] > 0
            if not is_split.any():
                break
            goes_left = values[rows, feature[at]] < threshold[at]
            nodes = np.where(is_split, np.where(goes_left, left[at], right[at]), nodes)
        predicted: Floats = self.base + self.threshold[trees, nodes].sum(axis=1)
        return predicted


def by_setting(features: Floats, knobs: Floats) -> Floats:
    """A row of inputs for each workload at each setting: its features, then the setting's knobs."""
    return np.hstack([np.repeat(features, len(knobs), axis=0), np.tile(knobs, (len(features), 1))])


def log_of_ratios(predicted: Floats, workloads: int) -> Floats:
    """A learner of plain ratios may overshoot below zero, which no time or energy does."""
    logarithms: Floats = np.log(np.maximum(predicted, 0.01)).reshape(workloads, -1)
    return logarithms


# Residuals well beyond this count by their size, and no longer by its square.
_SMALL_RESIDUAL = 0.02
_ROUNDS = 8


def robust_ridge(design: Floats, targets: Floats, penalties: Floats) -> Floats:
    """Ridge regression with a pseudo-Huber loss, by iteratively reweighted least squares.

    It solves a stack of problems at once: (problems, rows, terms) against (problems, rows).
    Rows whose target is NaN are left out.
    """
    known = np.isfinite(targets)
    targets = np.nan_to_num(targets)[..., None]
    weights = known.astype(np.float64)
    for _ in range(_ROUNDS):
        weighted = (design * weights[..., None]).swapaxes(-1, -2)
        solution = np.linalg.solve(weighted @ design + np.diag(penalties), weighted @ targets)
        residuals = (design @ solution - targets)[..., 0]
        weights = known / np.hypot(1, residuals / _SMALL_RESIDUAL)
    return solution[..., 0].astype(np.float64)
