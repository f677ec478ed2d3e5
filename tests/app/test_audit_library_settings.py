"""A setting made above the call of `audit` holds in its fresh processes too."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import numpy as np
from repro_framework import audit
{setting}

def train(seed):
    return {{"parameters": np.array([seed, *{seen}], dtype=float)}}

found = audit(train, runs=2, repeats=1)
print(found.repeatability.fresh_process, "One thread gave it too" in " ".join(str(found).split()))
"""
CASES = {
    "threadpoolctl": (
        "from threadpoolctl import threadpool_info, threadpool_limits; threadpool_limits(3)",
        "[pool['num_threads'] for pool in threadpool_info() if 'numpy' in pool['filepath']]",
        "True False",  # the trial of one thread overrules the caller's count
    ),
    "torch": (
        "import torch; torch.set_num_threads(1); torch.set_default_dtype(torch.float64); cudnn = torch.backends.cudnn\n"
        "torch.use_deterministic_algorithms(True); cudnn.deterministic = cudnn.benchmark = True",
        "[torch.get_num_threads(), torch.ones(1).itemsize, torch.are_deterministic_algorithms_enabled(), "
        "torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark]",
        "True True",
    ),
    "jax": (
        "import jax; jax.config.update('jax_enable_x64', True); third = jax.numpy.ones(1) / 3",
        "[float(third[0]), jax.numpy.ones(1).itemsize]",
        "True True",
    ),
}


@pytest.mark.parametrize("library", CASES)
def test_a_training_that_reads_the_setting_repeats(library, tmp_path):
    pytest.importorskip(library)
    setting, seen, expected = CASES[library]
    (tmp_path / "mine.py").write_text(SCRIPT.format(setting=setting, seen=seen))
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.strip() == expected, done.stderr
