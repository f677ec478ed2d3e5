"""From a Spec to the engine's problems. All that can be refused is refused here, before any run."""

import math
from dataclasses import replace

import numpy as np

from .._engine.choice import refuse_host_only
from .._engine.problem import Problem
from .._interfaces.errors import ContractError, InputError
from .._interfaces.function import Function
from .._interfaces.setting import Setting
from .adversary import brings_a_proof
from .comparison import Comparison
from .limits import MOST_BY_ROW, MOST_IN_A_BATCH
from .spec import Spec


def prepare(spec: Spec) -> list[Problem]:
    refuse_host_only(spec.backend, spec.fn, spec.oracle, spec.algo)
    setting = Setting(T=spec.T, updates=spec.T, eps=spec.eps, delta=spec.delta, error=spec.oracle.error)
    functions = spec.fn.functions(setting)
    if not functions:
        raise ContractError(f"{spec.fn} gave no function. Its functions() must return at least one.")
    full_cost = max(spec.oracle.full_cost(f) for f in functions)
    count = spec.algo.count_updates_on_whole_samples if spec.oracle.whole_samples else spec.algo.count_updates
    updates = count(spec.T, full_cost)
    if updates < 1:
        raise InputError(
            f"T={spec.T} is too few calls for one update of {spec.algo}: a full gradient costs {full_cost}. Raise T."
        )
    setting = replace(setting, updates=updates, full_cost=full_cost)
    if updates != spec.T:  # a hard instance is built for the number of updates, which depends on the cost in turn
        functions = spec.fn.functions(setting)
    return [_problem(spec, setting, f) for f in functions]


def _problem(spec: Spec, setting: Setting, f: Function) -> Problem:
    if not isinstance(f.start, np.ndarray) or f.start.ndim != 1 or f.start.dtype != np.float64:
        raise ContractError(f"The start of {spec.fn} must be a NumPy array of float64 with shape (d,).")
    _check_size(spec, f)
    if spec.oracle.adversarial and spec.oracle.adversary == "proof" and not brings_a_proof(f, setting):
        raise InputError(
            f"oracle.adversary=proof needs a hard instance for this kind of error, and {spec.fn} is none. "
            "Use oracle.adversary=search."
        )
    for name, value in vars(f.constants).items():
        if value is not None and not 0 <= value < math.inf:
            raise ContractError(f"{spec.fn} declares {name} = {value}. Give a finite number, at least 0, or none.")
    algorithm = spec.algo.resolved(setting, f.constants)
    plan = algorithm.plan(setting, f.constants)
    for values in (plan.steps, plan.weights):
        if values is not None and np.shape(values) != (setting.updates,):
            raise ContractError(f"The plan of {spec.algo} must have one step and one weight for each update.")
    if np.isnan(plan.steps).any() or not (plan.radius is None or plan.radius >= 0):
        raise ContractError(f"The plan of {spec.algo} has a step that is NaN, or a radius that is NaN or negative.")
    if plan.weights is not None and not (np.min(plan.weights) >= 0 and 0 < np.sum(plan.weights) < math.inf):
        raise ContractError(f"The weights of {spec.algo} cannot make a mean. Keep them at 0 or above, and not all 0.")
    return Problem(setting, f, spec.oracle, algorithm, plan)


def _check_size(spec: Spec, f: Function) -> None:
    rows, d = Comparison.of(spec.oracle, spec.runs).rows, len(f.start)
    draws = spec.oracle.draws(f).values()
    batch = max((draw.size for draw in draws if draw.count), default=1)
    shuffled = max((draw.count for draw in draws if draw.distribution == "shuffled_rows"), default=0)
    keys = "runs, or the rows in a batch" if batch > 1 else "runs, or T if the cost's dimension grows with it"
    for what, each, limit, fix in (
        (f"in dimension {d}", d * batch, MOST_IN_A_BATCH, f"Lower {keys}"),
        (f"that each shuffle {shuffled} rows", shuffled, MOST_BY_ROW, "Lower runs, or sample with replacement"),
        (
            "scored on this data",
            f.working_size,
            MOST_BY_ROW,
            "Lower runs, data.holdout or the model's width",
        ),
    ):
        if rows * each > limit:
            raise InputError(
                f"{rows} runs {what} need arrays of {rows * each:.3g} numbers, and the limit is {limit:.2g}. {fix}."
            )
