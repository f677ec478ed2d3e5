"""The plugin that registers the built-in studies."""

from .._registry import hookimpl
from .attribute.study import Attribute
from .audit.study import AuditStudy
from .certify.study import Certify
from .compare.study import Compare
from .measure.study import Measure
from .scaling.study import Scaling
from .tune.study import Tune


@hookimpl
def repro_components() -> list[type]:
    return [Measure, Scaling, Attribute, Compare, Tune, Certify, AuditStudy]
