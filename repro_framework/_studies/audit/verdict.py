"""Says what the repeats of one seed showed, and no more."""

from collections.abc import Mapping

from ..._results.render import number
from .repeats import CURES, Cause, Repeats
from .training.run import differ_by_rounding

_CAUSES: dict[Cause, str] = {
    "hash_order": "Python's hash order, which is another in each process",
    "global_generator": "a global random generator that the training's seed does not set",
    "threads": "the order in which threads finish",
    "gpu_kernels": "GPU kernels that are not deterministic",
}
_TRIED: dict[Cause, str] = {
    "hash_order": "a fixed PYTHONHASHSEED",
    "global_generator": "seeded global generators",
    "threads": "one thread",
    "gpu_kernels": "PyTorch's deterministic algorithms",
}
NOT_REPEATED = "No seed was run twice, so seed variance cannot be told from nondeterminism."


def is_rounding(repeats: Repeats) -> bool:
    groups = [runs for runs in (repeats.same, repeats.fresh) if runs] + [[repeats.first, *repeats.fresh]]
    return repeats.deterministic is False and not repeats.failure and all(map(differ_by_rounding, groups))


def cure(repeats: Repeats) -> str | None:
    return " ".join(CURES[cause] for cause in repeats.causes) or None


def warning(repeats: Repeats) -> str | None:
    if repeats.deterministic is not False or is_rounding(repeats):
        return None
    if repeats.fresh_process:
        return "Two runs with one seed differ when they share a process, as in a notebook or a search."
    return "Two runs with one seed differ, so fixing the seed alone will not make this training repeat."


def paragraphs(
    repeats: Repeats, deviations: Mapping[str, Mapping[str, float]], lead: str, varies: bool, all_fresh: bool
) -> list[str]:
    same, fresh = repeats.same_process, repeats.fresh_process

    def size(kind: str) -> str:
        own = deviations.get(kind, {})
        name = next((name for name in (lead, *own) if own.get(name)), None)
        return f" ({name} {number(own[name])})" if name else ""

    if repeats.deterministic is None:
        return [NOT_REPEATED]
    if repeats.deterministic:
        count = len(repeats.fresh) - (repeats.fresh[:1] == [repeats.first])
        places = ["again in the same process"] if same else []
        places += [f"in {count} fresh process{'es' if count > 1 else ''}"] if fresh else []
        ending = ", so the differences come from the seed." if varies and fresh else "."
        untried = "" if fresh else " No fresh process was tried, and there it may still differ."
        found = [f"One seed gave the same result {' and '.join(places)}{ending}{untried}"]
        if runs := repeats.other_threads:
            how = "differs only by rounding" if differ_by_rounding(runs) else "is another"
            changed = (
                f"On one thread, the result {how}{size('one_thread')}. To repeat it elsewhere, keep the thread count."
            )
            found[0] += " " + ("One thread gave it too." if runs[0].digest == runs[1].digest else changed)
        return found

    if is_rounding(repeats):
        first = (
            f"One seed repeats up to rounding{size('fresh_process') or size('same_process')}, "
            "but not bit for bit. That is harmless unless you need identical files."
        )
    elif fresh is None:
        first = f"One seed gave two different results in one process{size('same_process')}. No fresh process was tried."
    elif fresh:
        how = f"fails ({repeats.failure})" if repeats.failure else f"gives another{size('same_process')}"
        first = f"Fresh processes give one seed the same result, but a later training in the same process {how}."
    elif len({run.digest for run in repeats.fresh}) == 1:
        first = (
            f"Fresh processes agree with each other, but not with this one{size('fresh_process')}. "
            "Look at what was set here before the audit, such as a module's variables or a library's settings."
        )
    else:
        hidden = " A second training in the same process hides that." if same else ""
        first = f"One seed gives different results in fresh processes{size('fresh_process')}.{hidden}"
    first += " So every seed was trained in a fresh process." if all_fresh else ""
    return [first, *filter(None, [_cause(repeats)])]


def _cause(repeats: Repeats) -> str:
    sentences = []
    if repeats.causes == ["carried_state"]:
        sentences.append("The cause is state that is carried from one training to the next.")
    elif repeats.causes:
        cures = " and ".join(_TRIED[cause] for cause in repeats.causes)
        sentences.append(
            f"The cause is {'; and '.join(_CAUSES[cause] for cause in repeats.causes)}: with {cures}, "
            "the repeats agreed."
        )
    elif repeats.tried:
        sentences.append(
            "The cause is unknown. These were not shown to cure it, alone or together: "
            f"{', '.join(_TRIED[cause] for cause in repeats.tried)}."
        )
    if found := repeats.first_difference:
        sentences.append(f"The runs first part at {found.file}, line {found.line}, in {found.name}.")
    elif repeats.tried and not repeats.causes:
        sentences.append("Look for a generator that is made without a seed, a clock, or a file that changes.")
    return " ".join([*sentences, *([f"The cure: {cure(repeats)}"] if repeats.causes else [])])
