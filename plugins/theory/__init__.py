"""The paper's rates and bounds, with explicit constants. docs/theory.md lists them."""

from .lower import LowerBounds
from .rates import Rates
from .references import FiniteSumPrediction, InformationFloor
from .upper import AccuracyCap, DescentBounds

THEOREMS = (Rates, DescentBounds, AccuracyCap, InformationFloor, LowerBounds, FiniteSumPrediction)
