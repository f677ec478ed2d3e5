"""Where the store is, and how to speak of it without giving away credentials."""

import base64
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import parse_qsl, quote, unquote

from ..console import short_path

_SQLITE = "sqlite:///"
_USER = re.compile(r"^([\w+]+:/+|)(.*)@")  # also in a URI that is mistyped
_SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # that URL holds any credentials of the URI
}


def is_artifact_copy(folder: Path) -> bool:
    """MLflow's copies of a run folder's files lie in RUN_ID/artifacts."""
    return bool(re.search(r"/[0-9a-f]{32}/artifacts$", folder.absolute().as_posix()))


@dataclass(frozen=True)
class Location:
    """`database` is the file of an SQLite store, and None for a server or another database."""

    uri: str
    database: Path | None
    experiment: str

    @classmethod
    def current(cls, directory: Path) -> Self:
        """MLFLOW_TRACKING_URI, or else the store under `directory`."""
        uri, experiment = os.environ.get("MLFLOW_TRACKING_URI"), os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if uri and (not uri.startswith(_SQLITE) or uri.endswith(":memory:")):
            return cls(uri, None, experiment or "repro_framework")
        database = directory / (unquote(uri.removeprefix(_SQLITE).partition("?")[0]) if uri else "outputs/mlflow.db")
        return cls.of_database(database, experiment or "repro_framework")

    @classmethod
    def of_database(cls, database: Path, experiment: str) -> Self:
        # Unescaped, a ? or a % in the path would silently make a second store somewhere else.
        return cls(_SQLITE + quote(str(database)), database, experiment)

    @property
    def server(self) -> str | None:
        """The address of the UI, if the store is a server."""
        return str(self).rstrip("/") if self.uri.startswith(("http://", "https://")) else None

    def __str__(self) -> str:
        if self.database:
            return short_path(self.database)
        return _USER.sub(r"\1", self.uri).partition("?")[0]

    def shell_uri(self) -> str:
        return shlex.quote(self.uri) if self.database else '"$MLFLOW_TRACKING_URI"'

    def redact(self, text: str) -> str:
        """Library errors quote the URI, whole or in parts, escaped or not."""
        secrets = [os.environ.get(name, "") for name in _SECRET_VARIABLES]
        pairs = [f"{os.environ.get('MLFLOW_TRACKING_USERNAME', '')}:{secrets[0]}"] * bool(secrets[0])
        if found := _USER.search(self.uri):
            pairs.append(unquote(found[2]))
            secrets += [found[2], found[2].partition(":")[2]]
            secrets += re.split(r"[/?#@]", secrets[-1])  # a parser cuts an unescaped password at any of these
        secrets += [base64.b64encode(pair.encode()).decode() for pair in pairs]  # as a server may echo them
        query = self.uri.partition("?")[2]
        secrets += [query, *(value for _, value in parse_qsl(query))]
        forms = {form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe="")) if form}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        return text
