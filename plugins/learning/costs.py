"""The four linear models."""

from dataclasses import dataclass
from typing import ClassVar

from repro_framework import Dataset, Function

from . import losses, optimality, solvers
from .data_cost import DataCost
from .datasets import BreastCancer, Diabetes
from .linear_model import LinearModel, RowLoss
from .targets import Examples, Task


@dataclass(frozen=True, kw_only=True)
class LinearCost(DataCost):
    loss: ClassVar[RowLoss]

    def _task(self) -> Task:
        return "two classes" if self.loss.classifies else "regression"

    def _build(self, rows: Examples) -> Function:
        return LinearModel(self, self.loss, rows)


@dataclass(frozen=True, kw_only=True)
class Logistic(LinearCost):
    """Logistic regression on two classes."""

    data: Dataset = BreastCancer()
    loss = RowLoss(
        value=losses.logistic,
        slope=losses.logistic_slope,
        solve=solvers.solve_logistic,
        dual=optimality.LOGISTIC,
        classifies=True,
        curvature=0.25,
    )


@dataclass(frozen=True, kw_only=True)
class Hinge(LinearCost):
    """A linear support vector machine on two classes."""

    data: Dataset = BreastCancer()
    loss = RowLoss(
        value=losses.hinge, slope=losses.hinge_slope, solve=solvers.solve_hinge, dual=optimality.HINGE, classifies=True
    )


@dataclass(frozen=True, kw_only=True)
class LeastSquares(LinearCost):
    """Ridge regression: half the mean squared error."""

    data: Dataset = Diabetes()
    loss = RowLoss(
        value=losses.half_square,
        slope=losses.half_square_slope,
        solve=solvers.solve_least_squares,
        dual=optimality.HALF_SQUARE,
        classifies=False,
        curvature=1.0,
        bounded=False,
    )


@dataclass(frozen=True, kw_only=True)
class Absolute(LinearCost):
    """Least absolute deviations regression."""

    data: Dataset = Diabetes()
    loss = RowLoss(
        value=losses.absolute,
        slope=losses.absolute_slope,
        solve=solvers.solve_absolute,
        dual=optimality.ABSOLUTE,
        classifies=False,
    )
