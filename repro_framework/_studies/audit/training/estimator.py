"""One fit of a scikit-learn estimator or pipeline, and what it learnt."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._interfaces.arrays import HostArray
from ...._interfaces.errors import InputError
from .parts import Parts, parts_of
from .run import Run
from .seeds import nested, reseed

LEFT_OUT = 0.01  # of the training rows, under the source resample
_WEIGHTS = ("coef_", "intercept_", "coefs_", "intercepts_", "cluster_centers_", "components_")
_BY_POSITION = re.compile(r"transformers|cat(egorical)?_features?|monoton\w+|interaction_\w+|feature_types")


@dataclass(frozen=True)
class Split:
    """The rows to fit, and those to score. `y` may be None for a clusterer or a transformer."""

    X: Any
    y: Any
    held_out_X: Any
    held_out_y: Any


def is_estimator(candidate: object) -> bool:
    return hasattr(candidate, "fit") and hasattr(candidate, "get_params")


def instance_of(estimator: Any) -> Any:
    return estimator() if isinstance(estimator, type) else estimator


def kind_of(estimator: Any) -> str:
    from sklearn.utils import get_tags

    kind = getattr(estimator, "_estimator_type", None)
    with suppress(AttributeError):  # it may know nothing of scikit-learn's tags
        kind = get_tags(estimator).estimator_type or kind
    if kind in ("classifier", "regressor"):
        return str(kind)
    if hasattr(estimator, "fit_predict"):
        return "clusterer" if kind != "outlier_detector" else kind
    if hasattr(estimator, "fit_transform"):
        return "transformer"
    raise InputError(
        f"{type(estimator).__name__} is no scikit-learn classifier, regressor, clusterer or transformer. "
        "Audit a function of a seed that fits it and returns what you want compared."
    )


def accepts_nan(estimator: Any) -> bool:
    """By its tags. A pipeline does if each step does, up to its first imputer; a search, if its estimator does."""
    from sklearn.utils import get_tags

    if hasattr(estimator, "cv") and hasattr(estimator, "estimator"):
        return accepts_nan(estimator.estimator)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps:
            if step not in (None, "passthrough") and not accepts_nan(step):
                return False
            if hasattr(step, "add_indicator"):
                return isinstance(step.missing_values, float) and bool(np.isnan(step.missing_values))
        return True
    with suppress(AttributeError):
        return bool(get_tags(estimator).input_tags.allow_nan)
    return type(estimator).__module__.startswith("catboost")


def knows_columns_by_position(estimator: Any) -> bool:
    """Whether another order of the columns might make it another model altogether."""
    for part in nested(estimator):
        for key, value in part.get_params(deep=False).items() if hasattr(part, "get_params") else ():
            if _BY_POSITION.fullmatch(key) and any(
                type(item) in (int, bool, slice, np.ndarray) for item in nested(value)
            ):
                return True
    return False


def take_rows(X: Any, rows: Any) -> Any:
    """Of a data frame, a list, a sparse matrix or an array."""
    if X is None or isinstance(X, list | tuple):
        return X and [X[row] for row in rows]
    if hasattr(X, "take") and not isinstance(X, np.ndarray):  # a data frame, or an Arrow table
        return X.take(rows)
    return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]


def count_rows(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def fit(estimator: Any, data: Split, seeds: Mapping[str, int], arguments: Mapping[str, Any], unit: str | None) -> Run:
    """Fit a clone. `seeds` has `seed`, and may have row_order, column_order and resample."""
    from sklearn.base import clone

    model, kind = clone(estimator), kind_of(estimator)
    try:
        model = clone(model.set_params(**arguments)) if arguments else model
    except ValueError as error:
        raise InputError(str(error)) from None
    reseed(model, seeds["seed"])
    data, rows = _perturbed(data, seeds)
    X, y = data.held_out_X, data.held_out_y
    if kind == "classifier":
        parts, run = _classified(model, data, unit)
    elif kind == "regressor":
        predicted = np.reshape(model.fit(data.X, data.y).predict(X), np.shape(y))
        parts = {"score": model.score(X, y), "predictions": predicted, "losses": (predicted - y) ** 2 / 2}
        parts, run = parts | {"targets": y}, Run(unit="predicted value")
    else:
        parts, run = _unsupervised(model, data, "transform" if kind == "transformer" else "predict")
        if run.scores_training_rows:  # back in the user's order
            parts = {name: a if name == "score" else take_rows(a, np.argsort(rows)) for name, a in parts.items()}
    final = _final(model)
    weights = [getattr(final, name) for name in _WEIGHTS if hasattr(final, name)]
    has_weights = any(hasattr(final, name) for name in _WEIGHTS if "intercept" not in name)
    if (
        has_weights
        and "column_order" not in seeds
        and (kind in ("classifier", "regressor") or "predictions" in parts or hasattr(final, "cluster_centers_"))
    ):
        if any(hasattr(part, "best_params_") for part in nested(model)):
            run = replace(
                run, notes=(*run.notes, "A search may choose another model each time, so no weights are compared.")
            )
        else:
            parts["parameters"] = weights
    return replace(run, kind=kind, parts=parts_of(parts, None))


def _perturbed(data: Split, seeds: Mapping[str, int]) -> tuple[Split, HostArray]:
    rows = np.arange(count := count_rows(data.X))
    if "resample" in seeds:
        rows = np.sort(np.random.default_rng(seeds["resample"]).permutation(count)[max(1, round(LEFT_OUT * count)) :])
    if "row_order" in seeds:
        rows = np.random.default_rng(seeds["row_order"]).permutation(rows)
    data = replace(data, X=take_rows(data.X, rows), y=take_rows(data.y, rows))  # a copy, which the fit may change
    if "column_order" not in seeds:
        return data, rows
    order = np.random.default_rng(seeds["column_order"]).permutation(data.X.shape[1])
    X, held_out = (getattr(part, "iloc", part)[:, order] for part in (data.X, data.held_out_X))
    return replace(data, X=X, held_out_X=held_out), rows


def _final(model: Any) -> Any:
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return model


def _classified(model: Any, data: Split, unit: str | None) -> tuple[Parts, Run]:
    from scipy.special import expit, softmax

    X, y = data.held_out_X, data.held_out_y
    if y.ndim > 1:  # several labels a row
        labels = model.fit(data.X, data.y).predict(X)
        return {"labels": labels, "targets": y}, Run()
    classes, codes = np.unique(data.y, return_inverse=True)
    if any(type(part).__module__.startswith("xgboost") for part in nested(model)):  # it takes only 0, 1, 2, ...
        labels = classes[model.fit(data.X, codes).predict(X).astype(int)]
        parts = {"labels": labels, "score": np.mean(labels == y)}
    else:
        parts = {"labels": model.fit(data.X, data.y).predict(X), "score": model.score(X, y)}
    parts, run = parts | {"targets": y}, Run(classes=tuple(classes.tolist()))
    probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if unit and probabilities is None:
        raise InputError(f"unit={unit} needs predict_proba, which {type(model).__name__} lacks. Leave it out.")
    scores = model.decision_function(X) if hasattr(model, "decision_function") and not unit else None
    is_pairwise = getattr(_final(model), "decision_function_shape", "") == "ovo" and len(classes) > 2
    if scores is not None:
        implied = expit(scores)[:, None] if scores.ndim == 1 else softmax(scores, axis=1)
        is_logit = (
            probabilities is not None and not is_pairwise and np.allclose(implied[:, -1], probabilities[:, -1], 0, 1e-5)
        )
        name = "log-odds" if is_logit else "pairwise decision value" if is_pairwise else "decision value"
        parts["predictions"], run = scores, replace(run, unit=name)
    elif probabilities is not None:
        parts["predictions"], run = probabilities, replace(run, unit="probability")

    is_true = y[:, None] == classes
    if not is_true.any(axis=1).all():
        return parts, replace(run, notes=("A held-out class is not among the training rows, so there are no losses.",))
    if probabilities is not None:
        parts["losses"] = log_loss((probabilities * is_true).sum(axis=1))
    elif scores is not None and not is_pairwise:
        scores = np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores
        margins = (scores * is_true).sum(axis=1) - np.where(is_true, -np.inf, scores).max(axis=1)
        parts["losses"] = np.maximum(1 - margins, 0.0)
    return parts, run


def _unsupervised(model: Any, data: Split, method: str) -> tuple[Parts, Run]:
    """One that cannot take new rows, such as t-SNE, is compared on the rows that it was fitted to."""
    from sklearn.metrics import adjusted_rand_score

    takes_new_rows = hasattr(model, method)
    if takes_new_rows:
        found, y = getattr(model.fit(data.X, data.y), method)(data.held_out_X), data.held_out_y
    else:
        found, y = getattr(model, f"fit_{method}")(data.X, data.y), data.y
    run = Run(scores_training_rows=not takes_new_rows, unit="coordinates")
    if method == "transform":
        return {"predictions": found}, run
    if y is None or y.ndim > 1 or (y.dtype.kind == "f" and (y % 1).any()):
        return {"labels": found}, run
    notes = ("The score is the adjusted Rand index against the targets.",)
    return {"labels": found, "score": adjusted_rand_score(y, found)}, replace(run, notes=notes)


def log_loss(probability_of_truth: HostArray) -> HostArray:
    return np.asarray(-np.log(np.maximum(probability_of_truth, 1e-15)))
