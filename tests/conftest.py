"""Shared by all tests, the GPU's too, so it imports neither Hydra nor MLflow."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import settings

# The tests run in several processes, whose BLAS threads would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

LONGEST_TESTS = ("test_installed.py", "test_browser.py", "test_docs.py")


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no process is left with one of them while the others have ended."""
    items.sort(key=lambda item: item.path.name not in LONGEST_TESTS)


@pytest.fixture(scope="session")
def warm_program():
    """The first words of a command that is forked from a warm process. warm.py gives the rest."""
    from repro_framework._app.tracking.location import QUIET

    script = str(Path(__file__).with_name("warm.py"))
    # MLflow reads these as it is imported, and a command would have set them by then.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")} | QUIET
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders can be too long for a socket's address
        address = str(Path(folder, "socket"))
        words = [sys.executable, "-P", script, "serve", address]
        with subprocess.Popen(words, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"ready\n"
            yield [sys.executable, "-I", "-S", script, "run", address]


@pytest.fixture(scope="session")
def add_store(tmp_path_factory):
    """Gives a working directory a copy of an empty MLflow store, since a new one takes seconds to make."""
    from repro_framework._app.tracking.location import QUIET

    os.environ.update(QUIET)
    from mlflow import MlflowClient

    template = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{quote(str(template))}")

    def add(folder):
        (folder / "outputs").mkdir(exist_ok=True)
        shutil.copy(template, folder / "outputs")
        return folder

    return add


@pytest.fixture
def empty_store(add_store, tmp_path):
    """For a test that logs to the store in tmp_path, and is not about making one."""
    add_store(tmp_path)
