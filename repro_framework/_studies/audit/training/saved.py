"""Runs that were saved as files. Nothing in them is ever run."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...._interfaces.errors import InputError
from .parts import NAMES

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".bin")
SUFFIXES = (".npy", ".npz", ".safetensors", *_CHECKPOINTS, *(suffix for suffix in TABLES if suffix != ".txt"))
_MODEL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
ROWS = "rows"  # in an audit's outputs.npz, beside the parts


def matching_files(patterns: Sequence[str], key: str, leave_out: str | None) -> list[str]:
    paths: list[str] = []
    for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
        matches = [pattern] if Path(pattern).exists() else sorted(glob(pattern, recursive=True))  # noqa: PTH207
        if not matches:
            raise InputError(f"{key} names {pattern}, which matches no file. Check the path.")
        paths += [str(Path(path, "outputs.npz")) if Path(path).is_dir() else path for path in matches]
    once = {Path(path).resolve(): path for path in paths}
    return [path for place, path in once.items() if not leave_out or place != Path(leave_out).resolve()]


def runs_in(path: str, key: str, may_be_stacked: bool) -> Iterator[tuple[str, Any]]:
    """Each run's name and content. An audit's own outputs.npz has a row for each run."""
    stored = load_file(path, key)
    arrays = stored if isinstance(stored, dict) else {"": stored}
    is_ours = Path(path).name == "outputs.npz" and Path(path).with_name("result.json").exists()
    is_ours = is_ours or ROWS in arrays or np.ndim(arrays.get("score", 0)) == 1
    if (is_ours or may_be_stacked) and arrays.keys() <= {"", ROWS, *NAMES} and Path(path).suffix in (".npy", ".npz"):
        arrays = {name: array for name, array in arrays.items() if name != ROWS}
        counts = {array.shape[:1] for array in arrays.values()}
        if len(counts) == 1 and max(array.ndim for array in arrays.values()) > 1:
            for run in range(counts.pop()[0]):
                parts = {name: array[run] for name, array in arrays.items()}
                yield f"{path}[{run}]", parts.get("", parts)
            return
    yield path, stored


def load_file(path: str, key: str) -> Any:
    """An array, or a dict of them."""
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".safetensors":
            return _safetensors(path)
        if suffix in _CHECKPOINTS or _is_torch_archive(path):
            return _checkpoint(path, key)
        stored = np.load(path, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            arrays = {name: array.view() for name, array in stored.items()}  # another zip's members come as bytes
        return arrays if len(arrays) > 1 or stored.files[0] in NAMES else arrays[stored.files[0]]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{key} names {path}, which cannot be read: {error.strerror or error}.") from None
    except Exception:  # a damaged archive or header can raise nearly anything
        raise InputError(
            f"{key} names {path}, which is damaged, or is not a {', '.join(SUFFIXES)} file of numbers or words. "
            "Python objects are never loaded: save plain arrays, or a model's state_dict()."
        ) from None


def _is_torch_archive(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/data.pkl") for name in archive.namelist())


def _safetensors(path: str) -> Any:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors.numpy import load_file as load_tensors

    tensors = load_tensors(path)
    return tensors if tensors.keys() & set(NAMES) else {"parameters": tensors}


def _checkpoint(path: str, key: str) -> Any:
    if not find_spec("torch"):
        raise InputError(f"{key} names {path}, a PyTorch file. Install PyTorch to read it: pip install torch")
    import torch

    stored = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(stored, Mapping) or stored.keys() <= set(NAMES):
        return stored
    if model := next((name for name in _MODEL_KEYS if isinstance(stored.get(name), Mapping)), None):
        return {"parameters": stored[model]}
    if others := [str(name) for name, value in stored.items() if not torch.is_tensor(value)]:
        raise InputError(
            f"{key} names {path}, which holds more than weights, such as {others[0]}. "
            f"Save the model's state_dict() alone, or under one of the keys {', '.join(_MODEL_KEYS)}."
        )
    return stored if stored.keys() & set(NAMES) else {"parameters": stored}
