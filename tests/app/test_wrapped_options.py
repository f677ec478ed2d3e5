"""A wrapped cost keeps its own data on the command line. A built-in stands in for the model, to spare the import."""

import pytest

PLUGIN = """
from dataclasses import dataclass, field
import numpy as np
import repro_framework as rf
from repro_framework_plugins import Logistic
from repro_framework_plugins.models.naming import wrapper_class

@dataclass(frozen=True)
class _Rows(rf.Dataset):
    X: np.ndarray = field(default_factory=lambda: np.eye(2))

    def load(self):
        return rf.Table(self.X, self.X[:, 0] > 0)

data = _Rows(np.random.default_rng(0).normal(size=(40, 3)), holdout=0.5)
net = wrapper_class(Logistic, None, "model", "A stand-in.", {})(data=data)
"""


@pytest.mark.slow
@pytest.mark.usefixtures("empty_store")
def test_the_data_of_a_wrapped_cost_is_the_default_and_can_be_changed(command, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    for number, (words, rows) in enumerate(
        [
            ("study=compare study.methods=[gd,saga]", "20 training rows"),
            ("data.holdout=0.25", "30 training rows"),
            ("data=breast_cancer", "427 training rows"),
        ]
    ):
        done = command(
            f"plugin_files=[mine.py] fn=net T=4 runs=3 checkpoints=0 {words} hydra.run.dir=run{number}"
        ).done()
        assert done.status == 0, done.err
        assert rows in (tmp_path / f"run{number}/result.json").read_text()
    assert "bit for bit" in command("rerun run1").done().out
