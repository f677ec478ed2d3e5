"""A scikit-learn estimator or pipeline, as a function from a seed to what it learnt."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._interfaces.errors import InputError
from .derived import log_loss

_WEIGHTS = ("coef_", "intercept_", "coefs_", "intercepts_")


def is_estimator(candidate: object) -> bool:
    return hasattr(candidate, "fit") and hasattr(candidate, "get_params")


def take_rows(X: Any, rows: Any) -> Any:
    """Of a data frame, a list, a sparse matrix or an array."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # a data frame, or an Arrow table
        return X.take(rows)
    return X[rows]


def trainer(estimator: Any, training: tuple[Any, Any], held_out: tuple[Any, Any]) -> Callable[[int], dict[str, Any]]:
    """Each run fits a clone in which every `random_state`, at any depth, is the seed."""
    from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

    estimator = estimator() if isinstance(estimator, type) else estimator
    if not (isinstance(estimator, BaseEstimator) and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(
            f"{type(estimator).__name__} is neither a scikit-learn classifier nor a regressor. "
            "Audit a function of a seed that fits it and returns what you want compared."
        )
    X, y = held_out

    def train(seed: int) -> dict[str, Any]:
        model = clone(estimator)
        model.set_params(**{key: seed for key in model.get_params() if key.rpartition("__")[2] == "random_state"})
        model.fit(*training)
        parts = {"score": model.score(X, y), "targets": y}
        if weights := _weights(model):
            parts["parameters"] = weights
        if not is_classifier(model):
            return parts | {
                "predictions": (predicted := model.predict(X)),
                "losses": (np.ravel(predicted) - y) ** 2 / 2,
            }
        parts["labels"] = model.predict(X)
        for method in ("decision_function", "predict_proba"):
            if hasattr(model, method):
                return parts | {"predictions": getattr(model, method)(X)} | _losses(model, X, y)
        return parts

    return train


def _weights(model: Any) -> list[Any]:
    """Those of a linear model or a neural network. A support vector machine has them only with a linear kernel."""
    final = model[-1] if hasattr(model, "steps") else model
    if not (hasattr(final, "coef_") or hasattr(final, "coefs_")):
        return []
    found = (getattr(final, name) for name in _WEIGHTS if hasattr(final, name))
    return [weights.toarray() if hasattr(weights, "toarray") else weights for weights in found]


def _losses(model: Any, X: Any, y: Any) -> dict[str, Any]:
    """The log loss if the model gives probabilities, and otherwise the hinge loss."""
    is_true = np.asarray(y)[:, None] == model.classes_
    if hasattr(model, "predict_proba"):
        return {"losses": log_loss((model.predict_proba(X) * is_true).sum(axis=1))}
    scores = model.decision_function(X)
    scores = np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores
    if scores.shape != is_true.shape:  # one score for each pair of classes
        return {}
    margins = (scores * is_true).sum(axis=1) - np.where(is_true, -np.inf, scores).max(axis=1)
    return {"losses": np.maximum(1 - margins, 0.0)}
