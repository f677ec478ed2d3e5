"""Reads a Request from Hydra's config. All bad input is refused here, before any work."""

from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .._audit.study import AuditStudy
from .._engine.backend import load_backend
from .._interfaces.errors import InputError, unknown_key
from .._interfaces.fields import as_typed, shorten
from .._measurement.api import spec_of
from .._measurement.config import (
    automatic_data_config,
    component_config,
    dataset_from,
    from_config,
    split_node,
    to_config,
)
from .._measurement.description import as_overrides, title
from .._measurement.preparation import prepare
from .._measurement.spec import Spec
from .._registry import installed
from .._studies.scaling import ScalingStudy
from .composition import as_input_error
from .record import Record
from .request import Request
from .studies import KINDS
from .threads import pin_blas_threads

_AUDIT_KEYS = ("study", "data", "metric", "runs", "seed", "plugin_files")


def load_plugin_files(given: object, directory: Path) -> list[str]:
    files = [given] if isinstance(given, str) else given
    if not isinstance(files, list) or not all(isinstance(file, str) for file in files):
        raise InputError(f"plugin_files must list paths, as in plugin_files=[my_method.py]; got {as_typed(given)}.")
    for file in files:
        installed().add_file(directory / Path(file).expanduser())
    return files


def stored_values(config: Record) -> Record:
    """A record's config as a whole one, which an audit's is not."""
    return to_config(spec_of()) | config | {"data": config["data"] or automatic_data_config()}


def read_request(config: DictConfig | Record, overrides: list[str], directory: Path) -> Request:
    try:
        plain = (
            config if isinstance(config, dict) else OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        )
        values = dict(cast(Record, plain))
    except OmegaConfBaseException as error:
        raise as_input_error(error) from None
    files = load_plugin_files(values.pop("plugin_files", []), directory)  # a worker process has not seen them yet
    study_node = values.pop("study", None)
    study, spec = _study(study_node), from_config(values, installed())
    load_backend(spec.backend)
    resolved = {"study": study_node, **to_config(spec), "plugin_files": files}
    request = Request(spec, study, dataset_from(values.get("data"), installed()), resolved, title(spec))
    given = [word.partition("=")[0] for word in overrides]
    if isinstance(study, AuditStudy):
        _as_audit(request, study, given)
        return request

    pin_blas_threads()  # not in an audit, where they may be what it is looking for
    overridden = study.overridden(spec) if hasattr(study, "overridden") else set()
    if study is None:
        prepare(spec)
    else:
        study.check(spec)
        request.title = f"study={study_node['name']} {_varied_title(spec, study, overridden)}"
    for word, key in zip(overrides, given, strict=True):
        if key in overridden or key.partition(".")[0] in overridden:
            request.warnings.append(f"study={study_node['name']} sets {key} itself, so {word} had no effect.")
    reads = {"delta": spec.oracle.reads_delta, "runs": spec.oracle.random, "oracle.adversary": spec.oracle.adversarial}
    for key, is_read in reads.items():
        if key in given and not is_read and "oracle" not in overridden:
            request.notes.append(f"{spec.oracle} does not use {key}, so setting it had no effect.")
    if resolved["data"] is None and values.get("data") != automatic_data_config():
        # A cost that was named may be one of a sweep's, whose others do use the data.
        if "fn" not in {*given, *overridden}:
            raise InputError(
                f"The default cost, {spec.fn}, uses no data. Add one that does, like fn=logistic or fn=least_squares."
            )
        request.warnings.append(
            f"{spec.fn} uses no data, so the data keys had no effect. Choose a cost such as fn=logistic."
        )
    return request


def _study(node: object) -> Any:
    name, settings = split_node("study", node)
    keys = {study: [key.name for key in fields(kind.study)] for study, kind in KINDS.items()}
    keys = {"measure": [], **keys}
    if name not in keys:
        raise InputError(f"A study's YAML file has name: {name}, which must be one of: {', '.join(keys)}.")
    for key in (key for key in settings if key not in keys[name]):
        if takers := [study for study, own in keys.items() if key in own]:
            raise InputError(f"study.{key} is not a key of study={name}. Add study={takers[0]}.")
        raise unknown_key(key, keys[name], prefix="study.", owner=f"study={name}")
    return KINDS[name].study(**settings) if name in KINDS else None


def _varied_title(spec: Spec, study: object, overridden: set[str]) -> str:
    if hasattr(study, "title"):
        return str(study.title(spec))
    if not isinstance(study, ScalingStudy):
        return title(spec, overridden)
    varied = {series.get("vary", study.vary) for series in study.series}
    return f"study.vary={study.vary} " * ("study.vary" not in overridden) + title(spec, overridden | varied)


def _as_audit(request: Request, study: AuditStudy, given: list[str]) -> None:
    """An audit runs no cost, oracle or method of ours, so its record must not name any."""
    for key in given:
        if key.partition(".")[0] not in (*_AUDIT_KEYS, "hydra"):
            raise InputError(f"study=audit runs your own training, so {key} does not apply. Leave it out.")
    study.check(request.spec, request.data)
    request.config["data"] = component_config(request.data) if request.data else None
    request.config = {key: request.config[key] for key in _AUDIT_KEYS}
    source = f"study.train={study.train}" if study.train else f"study.files={shorten(as_typed(study.files), 60)}"
    request.title = " ".join(["study=audit", source, *([as_overrides(request.data)] if request.data else [])])
