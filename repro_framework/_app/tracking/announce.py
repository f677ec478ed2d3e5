"""Opens a long measurement's run from another process, which gets the job's record on its standard input."""

import json
import sys
from pathlib import Path

from ..._results.base import StudyResult
from ..._results.codec import from_jsonable
from .location import Location
from .tracker import Tracker

if __name__ == "__main__":
    Tracker(Location.current(Path.cwd())).start(from_jsonable(json.load(sys.stdin), StudyResult))
