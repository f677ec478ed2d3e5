"""Trains one seed again, as the user would meet it. Where the results differ, it finds the cause by experiment."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, count
from typing import Literal, TypeAlias

from .first_difference import FirstDifference, first_difference
from .training.parts import Unusable
from .training.run import Run
from .training.trainer import IN_A_WORKER, Task, Trainer

Cause: TypeAlias = Literal["hash_order", "global_generator", "carried_state", "threads", "gpu_kernels", "unknown"]

CURES: dict[Cause, str] = {
    "hash_order": "Put sorted(...) around a set before its order is used, or start Python with PYTHONHASHSEED=0.",
    "global_generator": (
        "Seed the global generators before their first use, and again at the start of the training: "
        "random.seed(seed); numpy.random.seed(seed); and with PyTorch, torch.manual_seed(seed)."
    ),
    "threads": "Use one thread: n_jobs=1, and OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1.",
    "gpu_kernels": "Call torch.use_deterministic_algorithms(True), with CUBLAS_WORKSPACE_CONFIG=:4096:8.",
    "carried_state": "Make and seed every generator, model and cache inside the training, or use a fresh process.",
}
_MOST_TRACES = 4


@dataclass(frozen=True)
class Repeatability:
    """Whether one seed gave the same result in the `same_process` and in each `fresh_process`, and if not, why.

    Each field is None where it was not tried, or nothing was found.
    """

    same_process: bool | None = None
    fresh_process: bool | None = None
    cause: Cause | None = None
    first_difference: FirstDifference | None = None


class Repeats:
    """`same` and `fresh` each start with the `first` run, unless that was in a Python caller's own process.

    `causes` are those whose cures together made the repeats agree, and `tried` those whose cures were tried.
    """

    def __init__(self, trainer: Trainer, task: Task, first: Run) -> None:
        self._trainer, self._task, self.first, self._numbers = trainer, task, first, count(1)
        self.same, self.fresh = [first], [] if trainer.in_caller else [first]
        self.in_caller = trainer.in_caller
        self.other_threads: list[Run] = []
        self.causes: list[Cause] = []
        self.tried: list[Cause] = []
        self.notes: list[str] = []
        self.failure: str | None = None  # of the second training in one process
        self.first_difference: FirstDifference | None = None
        self._hash_seeds = [] if trainer.in_caller else [task.hash_seed]  # of the runs in `fresh`

    @property
    def same_process(self) -> bool | None:
        if "carried_state" in self.causes or (self.failure and not self._trainer.in_caller):
            return False
        return _agree(self.same)

    @property
    def fresh_process(self) -> bool | None:
        is_apart = self._trainer.in_caller and self.same_process is not False
        return _agree([self.first, *self.fresh] if is_apart and self.fresh else self.fresh)

    @property
    def deterministic(self) -> bool | None:
        tried = [found for found in (self.same_process, self.fresh_process) if found is not None]
        return all(tried) if tried else None

    @property
    def finding(self) -> Repeatability:
        cause = next(iter(self.causes), "unknown" if self.deterministic is False else None)
        return Repeatability(self.same_process, self.fresh_process, cause, self.first_difference)

    def repeat(self) -> None:
        trainer = self._trainer
        hash_seeds = range(2, 2 + (0 if trainer.in_caller and os.environ.get(IN_A_WORKER) else trainer.options.repeats))
        actions = [partial(self._fresh, f"in fresh process {seed - 1}", hash_seed=seed) for seed in hash_seeds]
        answers = list(trainer.each([*([] if trainer.command else [partial(trainer.again, self._task)]), *actions]))
        if not trainer.command:
            again = answers.pop(0)
            self.failure = str(again) if isinstance(again, Unusable) else None
            self.same += [again] if isinstance(again, Run) else []
        for seed, answer in zip(hash_seeds, answers, strict=True):
            if isinstance(answer, Run):
                self.fresh.append(answer)
                self._hash_seeds.append(seed)
        if trainer.in_caller and len(self.fresh) == 1 and self.fresh[0].digest != self.first.digest:
            with suppress(Unusable):  # one cannot tell whether fresh processes agree with each other
                self.fresh.append(self._fresh("in one more fresh process", hash_seed=199))
                self._hash_seeds.append(199)
        if failed := [answer for answer in answers if isinstance(answer, Unusable)]:
            self.notes.append(
                f"{len(failed)} of the {len(answers)} repeats in fresh processes could not be tried. {failed[0]}"
            )
        if trainer.keeps_hash_seed and answers:
            self.notes.append("PYTHONHASHSEED is set, so every process kept that value, and no other was tried.")

    def diagnose(self) -> None:
        try:
            if _agree(self.fresh) and self.same_process is False:
                self._blame_state(self._task, self.fresh[0])
            if _agree(self.fresh) is False:
                self._trainer.rest()
                self._try_cures()
                self._trace()
        except Unusable as failure:
            self.notes.append(f"The search for the cause stopped, since a training failed. {failure}")

    def check_later_seed(self, task: Task, after_others: Run) -> None:
        """State from one seed may reach only the others, as a cached model does."""
        try:
            (alone,) = self._trainer.fresh(replace(task, name=f"{task.name} in a fresh process"))
            if alone.digest != after_others.digest:
                self.same = [alone, after_others]
                self._blame_state(task, alone)
        except Unusable as failure:
            self.notes.append(f"Seed {task.name} could not be tried in a fresh process. {failure}")

    def try_one_thread(self) -> None:
        if (os.cpu_count() or 1) > 1 and self.fresh and self._trainer.options.repeats:
            try:
                self.other_threads = [self.fresh[0], self._fresh("on one thread", threads=1)]
            except Unusable as failure:
                self.notes.append(f"One thread could not be tried. {failure}")

    def _fresh(self, purpose: str, **conditions: object) -> Run:
        return self._trainer.fresh(replace(self._task, name=f"{self._task.name} {purpose}", **conditions))[0]  # type: ignore[arg-type]

    def _blame_state(self, task: Task, alone: Run) -> None:
        """Twice more, the task must give its own result in a fresh process, and another one after the first seed."""
        for _ in range(2):
            first, second = (
                replace(one, name=f"{one.name} in turn {next(self._numbers)}") for one in (self._task, task)
            )
            try:
                before, after = self._trainer.fresh(first, second)
            except Unusable:
                if not self.failure:
                    raise
                break
            if task is not self._task:
                (before,) = self._trainer.fresh(replace(task, name=f"{task.name} alone {next(self._numbers)}"))
            if before.digest != alone.digest:
                self.fresh, self._hash_seeds = [alone, before], [1, 1]
                return
            if after.digest == alone.digest:
                return
        self.causes = ["carried_state"]

    def _try_cures(self) -> None:
        trainer, command = self._trainer, self._trainer.command
        uses_gpu = self.first.uses_gpu or bool(command and command.is_script and trainer.uses_torch and _has_gpu())
        applies: dict[Cause, bool] = {"hash_order": not trainer.keeps_hash_seed}
        applies |= {"global_generator": not command or command.is_script, "threads": True, "gpu_kernels": uses_gpu}
        self.tried = [cause for cause in applies if applies[cause]]
        found = next(([cause] for cause in self.tried if self._cures([cause])), None)
        if not found and len(self.tried) > 1 and self._cures(self.tried):
            fewer = (list(some) for size in range(2, len(self.tried)) for some in combinations(self.tried, size))
            found = next(filter(self._cures, fewer), self.tried)
        self.causes = found or []

    def _cures(self, causes: Sequence[Cause]) -> bool:
        """Chance must not pass for a cure, so results that sometimes agree by themselves take more runs.

        A cure with a seed must also control the result: two values, tried in turns, each give one of their own.
        Without one, runs that lack the cure must still differ afterwards.
        """
        is_rare = len({run.digest for run in self.fresh}) < max(3, len(self.fresh))
        has_seed = "hash_order" in causes or "global_generator" in causes
        turns = [0, 0, 1, 0, 1] + ([0, 1, 1] if is_rare else []) if has_seed else [0] * (12 if is_rare else 4)
        digests: dict[int, str] = {}
        for place, value in enumerate(turns):
            digest = self._cured(causes, value, place).digest
            if digests.setdefault(value, digest) != digest:
                return False
        if has_seed:
            others = (self._cured(causes, value, 0).digest for value in range(2, 6))
            return digests[0] != digests[1] or any(digest != digests[0] for digest in others)
        first = self._cured([], 0, 0).digest
        return any(self._cured([], 0, place).digest != first for place in range(1, len(turns)))

    def _cured(self, causes: Sequence[Cause], value: int, place: int, trace: bool = False) -> Run:
        # The first two hash seeds are known to have given different results.
        other = next(n for n, run in enumerate(self.fresh) if run.digest != self.fresh[0].digest)
        hash_seeds = [self._hash_seeds[0], self._hash_seeds[other], *range(200, 220)]
        purpose = "traced" if trace else f"with the cure for {' and '.join(causes)}" if causes else "with no cure"
        return self._fresh(
            f"{purpose} {next(self._numbers)}",
            hash_seed=hash_seeds[value if "hash_order" in causes else place],
            global_seed=value if "global_generator" in causes else None,
            threads=1 if "threads" in causes else None,
            deterministic_kernels="gpu_kernels" in causes,
            trace=trace,
        )

    def _trace(self) -> None:
        """All but the cause is held still, so that less can differ harmlessly."""
        trainer = self._trainer
        if trainer.description.is_estimator or (trainer.command and not trainer.command.is_script):
            return
        held = [cause for cause in self.tried if cause not in self.causes[:1]]
        first = self._cured(held, 0, 0, trace=True)
        for place in range(1, _MOST_TRACES):
            second = self._cured(held, 0, place, trace=True)
            if second.digest != first.digest and first.trace and second.trace:
                found = first_difference(first.trace, second.trace)
                self.first_difference = found and replace(found, file=os.path.relpath(found.file))
                return


def _agree(runs: Sequence[Run]) -> bool | None:
    return len({run.digest for run in runs}) == 1 if len(runs) > 1 else None


def _has_gpu() -> bool:
    return os.path.exists("/dev/nvidiactl")  # noqa: PTH110
