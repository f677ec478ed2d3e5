"""What components tell the core about themselves."""

from dataclasses import dataclass
from typing import Literal

import pytest

from repro_framework import Oracle
from repro_framework_plugins import GradientDescent, Minibatch, Mixed, Paper, Rounding


@dataclass(frozen=True)
class Listed(Oracle):
    sampling: Literal["a", "b"] = "b"
    error = "stochastic"


@dataclass(frozen=True)
class Numeric(Oracle):
    sampling: float = 0.5
    error = "stochastic"


@pytest.mark.parametrize(
    ("oracle", "keys"),
    [
        (Minibatch(), {"sampling": ("replace", "reshuffle")}),
        (Mixed(), {"sampling": ("replace", "reshuffle")}),
        (Listed(), {"sampling": ("a", "b")}),
        (Numeric(), {}),
        (Rounding(), {}),
    ],
    ids=str,
)
def test_only_a_listed_sampling_is_tunable(oracle, keys):
    assert oracle.tunable() == keys


def test_only_the_papers_own_method_is_from_the_proofs():
    methods = (Paper(), type("Changed", (Paper,), {})(), GradientDescent())
    assert [method.is_from_the_proofs for method in methods] == [True, False, False]
