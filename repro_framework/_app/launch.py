"""Runs the job, or a sweep of jobs, under Hydra."""

import argparse
import errno
import os
import sys
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .._interfaces.errors import InputError
from .._registry import Registry
from .._results.base import StudyResult
from .._results.environment import set_own_variables
from .._results.folder import RESULT, write_error
from .._results.provenance import new_launch
from .composition import CONFIG_DIR, NO_JOBS, as_input_error, hydra_arguments, store_options
from .console import print_error
from .job import LAUNCH_VARIABLE, new_job, run_job, user_overrides
from .parse import parse_request
from .signals import uninterrupted
from .sweep import summarise

_CANNOT_WRITE = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class LaunchCallback(Callback):
    """Hydra calls this once the config is composed, before it makes any folder."""

    sweep_directory: ClassVar[Path | None] = None

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
            parse_request(job, StudyResult(overrides=tuple(user_overrides(config.hydra))), Path.cwd())
        except InputError as error:
            print_error(str(error))
            raise SystemExit(2) from None  # Hydra would turn any other exception into a warning, and go on
        except (Exception, SystemExit):
            return  # the job meets it again, and records it

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        LaunchCallback.sweep_directory = Path(config.hydra.sweep.dir)


def launch(arguments: list[str], registry: Registry) -> int:
    """The exit status."""
    store_options(registry)
    set_own_variables({LAUNCH_VARIABLE: new_launch(), "HYDRA_FULL_ERROR": "1"})  # or Hydra prints errors, and exits 1
    sys.argv = ["repro-framework", *hydra_arguments(arguments)]
    if hasattr(argparse.ArgumentParser, "_check_help"):  # Python 3.14 refuses one of Hydra 1.3's help texts
        setattr(argparse.ArgumentParser, "_check_help", lambda self, action: None)  # noqa: B010
    LaunchCallback.sweep_directory = None
    status, sweep = 0, new_job(os.environ[LAUNCH_VARIABLE], [word for word in arguments if "=" in word])
    try:
        hydra.main(config_path=str(CONFIG_DIR), config_name="config", version_base="1.3")(run_job)()
    except SystemExit as stop:
        status = int(stop.code or 0)
    except (HydraException, OmegaConfBaseException) as error:
        raise as_input_error(error) from None
    except OSError as error:  # Hydra makes the folder and saves the config there, before any work
        if error.errno not in _CANNOT_WRITE:
            raise
        raise write_error(error) from None
    else:
        swept = LaunchCallback.sweep_directory
        if swept and not any(path.is_dir() for path in swept.iterdir()) and not (swept / RESULT).exists():
            raise InputError(NO_JOBS)  # as when a glob() matches no option
    finally:
        # Not in on_multirun_end, which Hydra skips when a sweep is cut short.
        if LaunchCallback.sweep_directory is not None:
            with uninterrupted():
                status = summarise(LaunchCallback.sweep_directory, sweep) or status
    return status
