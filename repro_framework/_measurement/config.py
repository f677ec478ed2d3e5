"""A Spec as plain nested data, which is how the command line, result.json and MLflow hold it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, cast

from .._interfaces.component import Component
from .._interfaces.dataset import Dataset, Table
from .._interfaces.errors import InputError, unknown_key
from .._interfaces.fields import as_typed, is_array
from .._registry import Registry
from .spec import Spec, build_spec

GROUPS = ("oracle", "fn", "algo", "metric", "data", "backend")
NUMBERS = tuple(field.name for field in fields(Spec) if field.name not in GROUPS)


def to_config(spec: Spec) -> dict[str, Any]:
    data = getattr(spec.fn, "data", None)
    return {
        "oracle": component_config(spec.oracle),
        "fn": component_config(spec.fn),
        "algo": component_config(spec.algo),
        "metric": {metric.name: component_config(metric) for metric in spec.metric},
        "data": component_config(data) if isinstance(data, Dataset) else None,
        "backend": {"name": spec.backend},
        **{key: getattr(spec, key) for key in NUMBERS},
    }


def component_config(component: Component) -> dict[str, Any]:
    values = {field.name: getattr(component, field.name) for field in fields(component)}
    keys = {key: value for key, value in values.items() if not (isinstance(value, Dataset) or is_array(value))}
    return {"name": component.name} | keys


def automatic_data_config() -> dict[str, Any]:
    """The option data=auto, which stands for the cost's own default Dataset."""
    return component_config(_AutomaticData())


def from_config(config: Mapping[str, Any], registry: Registry) -> Spec:
    for key in config:
        if key not in (*GROUPS, *NUMBERS):
            raise unknown_key(key, (*GROUPS, *NUMBERS))
    metrics = config.get("metric") or {}
    if not isinstance(metrics, Mapping):
        raise InputError("metric must name options, as in metric=parameter or metric=[parameter,loss].")
    backend, extra = split_node("backend", config.get("backend"))
    for key in extra:
        raise unknown_key(key, (), prefix="backend.", owner=f"backend={backend}")
    return build_spec(
        fn=_function_class(config.get("fn"), config.get("data"), registry),
        oracle=_component("oracle", config.get("oracle"), registry),
        algo=_component("algo", config.get("algo"), registry),
        metric=tuple(_component("metric", node, registry, f"metric.{name}") for name, node in metrics.items()),
        backend=backend,
        **{key: config[key] for key in NUMBERS if key in config},
    )


def flatten(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config by the keys of the command line: {"fn": "smooth_sc", "fn.mu": 0.5, "metric": [...], ...}."""
    flat: dict[str, Any] = {}
    for key, node in config.items():
        if not isinstance(node, Mapping):
            flat[key] = node
            continue
        values = dict(node)
        flat[key] = values.pop("name", list(node))
        flat |= {f"{key}.{inner}": value for inner, value in flatten(values).items() if inner != value}
    return flat


def split_node(place: str, node: object) -> tuple[str, dict[str, Any]]:
    """A group's chosen option, and the values of its keys."""
    if not isinstance(node, Mapping) or "name" not in node:
        got = f"the keys {', '.join(map(str, node))}" if isinstance(node, Mapping) else as_typed(node)
        raise InputError(f"{place} must be a chosen option, and got {got}. See --help for the options.")
    values = dict(node)
    return str(values.pop("name")), values


def construct(cls: type[Component], values: Mapping[str, Any], place: str, registry: Registry, **supplied: Any) -> Any:
    keys = [field.name for field in fields(cls) if field.name not in supplied]
    for key in values:
        if key not in keys:
            others = registry.options(cls.group).items()
            takers = [f"{cls.group}={name}" for name, other in others if key in other.component.__dataclass_fields__]
            if takers and key not in supplied:
                raise InputError(f"{place}.{key} is not a key of {cls.group}={cls.name}. Add {' or '.join(takers)}.")
            raise unknown_key(key, keys, prefix=f"{place}.", owner=f"{cls.group}={cls.name}")
    return cls(**values, **supplied)


def _component(group: str, node: object, registry: Registry, place: str = "") -> Any:
    name, values = split_node(place or group, node)
    return construct(registry.find(group, name), values, place or group, registry)


@dataclass(frozen=True, kw_only=True)
class _AutomaticData(Dataset):
    """Holds the keys of data=auto where the cost uses no data, so that they are still checked."""

    name = "auto"

    def load(self) -> Table:
        raise NotImplementedError


def dataset_from(node: object, registry: Registry, automatic: type[Dataset] = _AutomaticData) -> Dataset | None:
    """None for data=auto, unless `automatic` says what that stands for."""
    name, values = split_node("data", node or automatic_data_config())
    data = construct(
        automatic if name == _AutomaticData.name else registry.find("data", name), values, "data", registry
    )
    return None if isinstance(data, _AutomaticData) else cast(Dataset, data)


def _function_class(node: object, data_node: object, registry: Registry) -> Any:
    name, values = split_node("fn", node)
    cls = registry.find("fn", name)
    own_data = next((field.default for field in fields(cls) if field.name == "data"), None)
    if not isinstance(own_data, Dataset):
        dataset_from(data_node, registry)
        return construct(cls, values, "fn", registry)
    return construct(cls, values, "fn", registry, data=dataset_from(data_node, registry, type(own_data)))
