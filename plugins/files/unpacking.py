"""A file's text, compressed or not, and the limit on what an archive unpacks to."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from repro_framework import InputError

from ..limits import MOST_BYTES
from .problems import listing

_STREAMS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
PACKED = (*_STREAMS, ".zip")


def inner_suffix(path: Path) -> str:
    """That of the file inside, if it is compressed."""
    if path.suffix.lower() == ".zip":
        return PurePosixPath(_only_member(path)).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in _STREAMS else path).suffix.lower()


def read_text(path: Path, encoding: str) -> str:
    suffix = path.suffix.lower()
    if suffix not in PACKED:
        return path.read_text(encoding=encoding)
    try:
        if suffix == ".zip":
            return zipfile.Path(path, _only_member(path)).read_text(encoding=encoding)
        with _STREAMS[suffix](path) as stream:
            # Its true size is stored nowhere. Seeking unpacks it without keeping it.
            _check_size(path, stream.seek(MOST_BYTES + 1))
            stream.seek(0)
            return io.TextIOWrapper(stream, encoding=encoding).read()
    except _DAMAGE as error:
        raise _damaged(path, error) from None


def members(path: Path) -> list[str]:
    """The files in a zip archive, once it is known to be within the limit. None can unpack to more than it declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            found = archive.infolist()
    except zipfile.BadZipFile as error:
        raise _damaged(path, error) from None
    _check_size(path, sum(member.file_size for member in found))
    return [member.filename for member in found if not member.is_dir()]


def _only_member(path: Path) -> str:
    names = [name for name in members(path) if not PurePosixPath(name).name.startswith(".")]  # macOS adds those
    if len(names) != 1:
        raise InputError(f"data.path={path} must hold one file, and holds: {listing(names) or 'none'}. Unpack it.")
    return names[0]


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"data.path={path} unpacks to more than the limit of {MOST_BYTES:.0e} bytes. Use a sample.")


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"data.path={path} is damaged, or is not a {path.suffix} file that can be unpacked: {error}")
