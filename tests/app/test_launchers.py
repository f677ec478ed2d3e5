"""Sweeps whose jobs run in other processes."""

import json
import shutil

import pytest

from repro_framework._app.tracking.location import Location
from repro_framework._app.tracking.store import open_store

PLUGIN = """
from dataclasses import dataclass
from repro_framework import Algorithm, State

@dataclass(frozen=True)
class Halved(Algorithm):
    "Half steps, and none at all if asked to fail."

    fail: bool = False

    def update(self, state, gradients, step_size):
        if self.fail:
            raise RuntimeError("asked to fail")
        return State(state.x - step_size / 2 * gradients.sample().gradient(state.x))
"""
SWEEP = "-m plugin_files=[halved.py] algo=halved fn=quadratic T=16 checkpoints=0 algo.fail=false,true delta=${eps}"


def records(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*/result.json"))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "seeds", "failed"),
    # joblib's workers take several jobs each, while submitit starts an interpreter for every job.
    [("joblib hydra.launcher.n_jobs=2", "0,1", "jobs 2, 3"), ("submitit_local", "0", "job 1")],
    ids=["joblib", "submitit"],
)
@pytest.mark.usefixtures("empty_store")
def test_a_launcher_gives_what_a_serial_sweep_gives(command, tmp_path, launcher, seeds, failed):
    (tmp_path / "halved.py").write_text(PLUGIN)
    spread = command(f"{SWEEP} seed={seeds} hydra/launcher={launcher} hydra.sweep.dir=spread").done()
    command(f"{SWEEP} seed={seeds} hydra.sweep.dir=serial").done()

    jobs = records(tmp_path / "spread")
    count = len(seeds.split(","))
    assert (spread.status, f"Sweep of {2 * count} jobs" in spread.out) == (1, True)
    assert f"{failed}: RuntimeError: asked to fail" in spread.err
    assert [job.get("metrics") for job in jobs] == [job.get("metrics") for job in records(tmp_path / "serial")]
    sweep = json.loads((tmp_path / "spread/sweep.json").read_text())
    assert sweep["environment"]["pid"] not in {job["environment"]["pid"] for job in jobs}
    client = open_store(Location.current(tmp_path)).client
    runs = [client.get_run(job["mlflow_run_id"]) for job in jobs]
    assert [run.info.status for run in runs] == ["FINISHED"] * count + ["FAILED"] * count
    assert {run.data.tags["mlflow.parentRunId"] for run in runs} == {sweep["mlflow_run_id"]}


@pytest.mark.slow
@pytest.mark.usefixtures("empty_store")
def test_a_sweep_logged_to_a_scratch_store_is_synced_under_its_parent(command, tmp_path):
    scratch = f"sqlite:///{shutil.copy(tmp_path / 'outputs/mlflow.db', tmp_path / 'scratch.db')}"
    assert command("-m T=8,16 checkpoints=0 hydra.sweep.dir=sweep", MLFLOW_TRACKING_URI=scratch).done().status == 0
    assert "3 of 3 folders were new" in command("sync sweep").done().out
    client = open_store(Location.current(tmp_path)).client
    parents = {
        client.get_run(job["mlflow_run_id"]).data.tags["mlflow.parentRunId"] for job in records(tmp_path / "sweep")
    }
    assert parents == {json.loads((tmp_path / "sweep/sweep.json").read_text())["mlflow_run_id"]}
