import csv
import re

import pytest

METHOD = '''
from dataclasses import dataclass
from repro_framework import Algorithm, State

@dataclass(frozen=True)
class Timid(Algorithm):
    """Half a step."""

    def update(self, state, gradients, step_size):
        return State(state.x - step_size / 2 * gradients.sample().gradient(state.x))
'''


@pytest.mark.slow
def test_certify_shows_the_measurement_the_worst_case_and_the_theorem(cli):
    done = cli("study=certify oracle=nonstochastic algo=gd algo.output=mean study.smoothness=2 T=3 delta=0.1")
    record, page = done.record, (done.folder / "report.html").read_text()
    worst, (row,) = record["worst_case"], record["rows"]
    assert (done.status, record["study"], record["status"]) == (0, "certify", "finished")
    assert (worst["value"], worst["method"]) == (pytest.approx((4 * 0.1 / 2) ** 2, rel=1e-4), "exact")
    assert 0 < row["metrics"]["parameter"]["value"] <= worst["value"] == pytest.approx(worst["theorem"], rel=1e-4)
    for text in (done.out, page):
        assert all(words in text for words in ("measured", "worst case", "Theorem E.2", "L = 2"))
    (sheet,) = csv.DictReader((done.folder / "rows.csv").read_text().splitlines())
    assert (float(sheet["worst_case"]), sheet["worst_case_method"]) == (worst["value"], "exact")
    assert (done.folder / "plots/worst_case.png").exists()


@pytest.mark.parametrize("keys", ["algo=adam", "T=41"])
def test_a_refusal_is_one_message_and_no_number(cli, keys):
    done = cli(f"study=certify {keys}")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert not (done.folder / "result.json").exists()


@pytest.mark.slow
def test_a_failed_solve_leaves_no_number_in_the_record(cli, monkeypatch):
    monkeypatch.setattr("repro_framework._studies.certify.solver._ITERATIONS", 2)
    done = cli("study=certify T=3")
    assert (done.status, done.record["status"]) == (2, "failed")
    assert "did not converge" in done.err
    assert "worst_case" not in done.record


@pytest.mark.slow
def test_a_relaxation_says_so_wherever_its_number_is(cli):
    done = cli("study=certify fn=nonsmooth T=3")
    assert done.record["worst_case"]["method"] == "upper bound"
    assert all("upper bound" in (done.folder / name).read_text() for name in ("report.html", "rows.csv"))
    assert "upper bound" in done.out


@pytest.mark.slow
@pytest.mark.usefixtures("empty_store")
def test_certify_takes_a_method_from_a_plugin_file(command, tmp_path):
    (tmp_path / "timid.py").write_text(METHOD)
    keys = "plugin_files=[timid.py] algo=timid oracle=nonstochastic study.smoothness=1 T=7 delta=1"
    done = command(f"study=certify {keys} hydra.run.dir=run").done()
    done.folder = tmp_path / "run"
    assert done.record["worst_case"]["value"] == pytest.approx(7**2, rel=1e-4)


@pytest.mark.slow
def test_the_printed_commands_run_the_worst_case(cli, tmp_path):
    done = cli("study=certify algo=regularized oracle=nonstochastic fn=quadratic study.radius=2 T=4 delta=0.1")
    worst = done.record["worst_case"]
    printed = re.findall(r"repro-framework (.*fn\.path=.*)", done.out.replace("FOLDER", str(done.folder)))
    apart, short = (cli(words, tmp_path / "again").record for words in printed)
    assert apart["metrics"]["parameter"]["value"] == pytest.approx(worst["value"], rel=0.01)
    assert short["gap"]["value"] == pytest.approx(worst["gap"], rel=0.01)
