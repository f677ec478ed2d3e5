"""Each table gives its own result, however its Dataset holds it."""

import os
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest

from repro_framework import Dataset, InputError, Table
from repro_framework_plugins import Diabetes, File, LeastSquares, Logistic, Mlp, Softmax

AS_GIVEN = {"holdout": 0, "standardize": False}


class InAttributes(Dataset):
    def __init__(self, X, y):
        super().__init__(**AS_GIVEN)
        self.X, self.y = X, y

    def load(self):
        return Table(self.X, self.y)


@dataclass(frozen=True, kw_only=True)
class InFields(Dataset):
    X: np.ndarray
    y: np.ndarray

    def load(self):
        return Table(self.X, self.y)


def function(data):
    return LeastSquares(data=data, l2=0, intercept=False).functions(None)[0]


def rows(spread):
    """The best constant leaves half the targets' variance, spread^2/2."""
    return np.ones((2, 1)), np.array([-spread, spread], dtype=float)


def write(path, spread):
    path.write_text(f"a,y\n1,-{spread}\n1,{spread}\n")


@pytest.mark.parametrize("hold", [InAttributes, lambda X, y: InFields(X=X, y=y, **AS_GIVEN)])
def test_arrays_in_a_dataset(hold):
    assert [function(hold(*rows(spread))).optimum for spread in (2, 4, 2)] == pytest.approx([2, 8, 2])
    assert [len(function(hold(np.eye(30, d), np.arange(30.0))).start) for d in (3, 20)] == [3, 20]
    assert function(hold(*rows(2))) is function(hold(*rows(2)))


def test_arrays_changed_in_place_give_a_new_cost_and_leave_the_old_one_alone():
    class Unsplit(InAttributes):
        def split(self, table, *, scale_targets=False):
            return [Table(self.X, self.y)] * 2

    data = Unsplit(*rows(2))
    before = function(data)
    data.X *= 3
    data.y *= 2
    assert function(data).optimum == pytest.approx(8)
    assert before.value(np.ones((1, 1))) == pytest.approx([2.5])


def test_a_plugins_reader_sees_its_file_change(tmp_path):
    class Reader(Dataset):
        def load(self):
            return Table(*rows(float((tmp_path / "spread").read_text())))

    for spread in (2, 4):
        (tmp_path / "spread").write_text(str(spread))
        assert function(Reader(**AS_GIVEN)).optimum == pytest.approx(spread**2 / 2)


def test_a_subclass_of_a_bundled_set_may_split_as_it_likes():
    class Resplit(Diabetes):
        def split(self, table, *, scale_targets=False):
            return [replace(table, features=rows(spread)[0], targets=rows(spread)[1])] * 2

    for spread in (2, 4):
        assert function(Resplit()).optimum == pytest.approx(spread**2 / 2)


@pytest.mark.parametrize("age", [0, 60])
def test_a_file_rewritten_with_the_same_size_and_time_is_read_again(tmp_path, monkeypatch, age):
    now, path = time.time_ns, tmp_path / "a.csv"
    monkeypatch.setattr(time, "time_ns", lambda: now() + age * 10**9)
    for spread in (2, 4):
        before = path.stat().st_ctime_ns if path.exists() else None
        write(path, spread)
        os.utime(path, (1e9, 1e9))
        while age and path.stat().st_ctime_ns == before:  # in a real minute the file system's clock moves too
            os.utime(path, (1e9, 1e9))
        assert function(File(path=str(path), **AS_GIVEN)).optimum == pytest.approx(spread**2 / 2)


def test_an_unchanged_file_or_bundled_set_is_loaded_once(tmp_path, monkeypatch):
    write(tmp_path / "a.csv", 2)
    for data in (File(path=str(tmp_path / "a.csv"), **AS_GIVEN), Diabetes()):
        first = function(data)
        monkeypatch.setattr(type(data), "load", None)
        assert function(replace(data)) is first


@pytest.mark.parametrize("cls", [LeastSquares, Logistic, Softmax, Mlp])
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, np.nan], [5, 6]], [0, 1, 0], "missing, infinite or beyond 1e.150 in feature 1"),
        ([[1e200], [3], [5]], [0, 1, 0], "in feature 0"),
        ([[1], [3], [5]], [0, np.nan, 0], "missing or infinite target in row 1"),
        ([[1], [3], [5]], np.array(["a", "b", None]), "missing or infinite target in row 2"),
        ([[1], [3], [5]], [0, 1], r"shape \(3, 1\) and targets of shape \(2,\)"),
        ([1, 3, 5], [0, 1, 0], r"features of shape \(3,\)"),
    ],
)
def test_a_table_that_would_give_no_number_is_refused(cls, X, y, message):
    with pytest.raises(InputError, match=message):
        cls(data=InAttributes(X, y)).functions(None)
