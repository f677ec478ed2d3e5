"""Several methods or settings on one problem, at equal oracle calls and on the same draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

from .._interfaces.errors import InputError
from .._interfaces.fields import check_fields, option, shorten
from .._measurement.adversary import with_one_search
from .._measurement.comparison import Comparison
from .._measurement.description import title
from .._measurement.preparation import prepare
from .._measurement.result import Result
from .._measurement.spec import Spec
from .entries import EXAMPLE, MOST_ENTRIES, entries_of
from .paired import Order, order, replicates
from .runner import Runner, check_study

_FULL_USE = 0.9  # of T


@dataclass
class Method:
    """It has a `result`, or the reason why it `refused` the problem. `beaten_by` holds places in the list."""

    name: str
    overrides: list[str]
    spec: Spec = field(repr=False)
    result: Result | None = field(default=None, repr=False)
    refused: str | None = None
    beaten_by: list[int] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.result is not None and self.result.status == "finished"

    @property
    def frontier(self) -> bool:
        return self.finished and not self.beaten_by


@dataclass(frozen=True)
class Pair:
    """How the first method stands to the second."""

    first: int
    second: int
    deviation: Order
    gap: Order


@dataclass(frozen=True)
class Standings:
    methods: list[Method]
    pairs: list[Pair]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class CompareStudy:
    methods: tuple[str, ...] = option(
        (), 'names, each with any settings: [gd,"adam algo.step=0.01"]; the preset lists eight', hint=EXAMPLE
    )

    def __post_init__(self) -> None:
        check_fields(self, "study.")

    def check(self, base: Spec) -> None:
        """Refuse bad input before any work."""
        methods = self._methods(base)
        if all(method.refused for method in methods):
            raise InputError(methods[0].refused)
        check_study(method.spec for method in methods if not method.refused)
        kinds = {Comparison.of(method.spec.oracle, base.runs) for method in methods}
        if len(kinds) > 1:
            raise InputError(
                "study.methods mixes random, adversarial and steady settings of the oracle, whose deviations mean "
                "different things. Compare each kind in a command of its own."
            )
        if kinds.pop().copies == 2:
            raise InputError("study=compare cannot tell methods apart on runs=2. Raise runs.")

    def title(self, base: Spec) -> str:
        words = title(base).split(" ")
        return " ".join(word for word in words if not word.startswith("algo="))

    def run(self, base: Spec, runner: Runner) -> Standings:
        methods = self._methods(base)
        for place, method in enumerate(methods):
            runner.stage(method.name, place / len(methods), (place + 1) / len(methods))
            try:
                method.result = None if method.refused else runner([method.spec])[0]
            except InputError as error:  # a method may refuse only once it sees its start
                method.refused = str(error)
        if all(method.refused for method in methods):
            raise InputError(methods[0].refused)
        return Standings(methods, _judge(methods), list(_unfairness(methods, base)))

    def _methods(self, base: Spec) -> list[Method]:
        methods: dict[Spec, Method] = {}
        for text in self.methods:
            try:
                specs = [(entry, entry.applied_to(base)) for entry in entries_of(text)]
            except InputError as error:
                raise InputError(f'In study.methods, "{shorten(text)}": {error}') from None
            for entry, spec in specs:
                name = " ".join([spec.algo.name, *entry.words])
                oracle = with_one_search(spec.oracle)
                searched = [] if oracle is spec.oracle else ["oracle.adversary=search"]
                spec = replace(spec, oracle=oracle)
                methods.setdefault(spec, Method(name, [str(spec.algo), *entry.words, *searched], spec))
            if len(methods) > MOST_ENTRIES:
                break
        if not 2 <= len(methods) <= MOST_ENTRIES:
            raise InputError(f"study.methods must hold 2 to {MOST_ENTRIES} different methods or settings. {EXAMPLE}")
        for method in methods.values():
            try:
                prepare(method.spec)
            except InputError as error:
                method.refused = str(error)
        return list(methods.values())


def _judge(methods: list[Method]) -> list[Pair]:
    """One method beats another if it is surely lower in one number, and was measured no higher in the other."""
    found = {i: replicates(m.spec, m.result) for i, m in enumerate(methods) if m.result and m.finished}
    pairs, tests = [], len(found) * (len(found) - 1)  # two for each pair
    for first, second in combinations(found, 2):
        deviation, gap = (order(a, b, tests) for a, b in zip(found[first], found[second], strict=True))
        pairs.append(Pair(first, second, deviation, gap))
        for better, worse, sure in ((first, second, "lower"), (second, first, "higher")):
            no_higher = all(a.level <= b.level for a, b in zip(found[better], found[worse], strict=True))
            if no_higher and sure in (deviation, gap):
                methods[worse].beaten_by.append(better)
    return pairs


def _unfairness(methods: list[Method], base: Spec) -> Iterator[str]:
    ran = [(method, method.result) for method in methods if method.result]
    first, reference = ran[0]
    for method, result in ran:
        if result.oracle_calls < _FULL_USE * base.T:
            yield f"{method.name} could use only {result.oracle_calls} of the T={base.T} oracle calls."
        if (result.description["cost"], result.optimum) != (reference.description["cost"], reference.optimum):
            yield (
                f"{method.name} and {first.name} met different costs of the class {base.fn}, which picks its cost by "
                "the method's steps. Choose a fixed cost, such as fn=logistic, to compare them on one."
            )
    costs = {method.spec.oracle.full_cost(prepare(method.spec)[0].function) for method, _ in ran}
    if len(costs) > 1:
        yield "The calls are equal in number, but not in size: a call reads more rows in some of these settings."
