"""Where machine code from Numba is kept between processes."""

import os
from pathlib import Path

from .home import Home

# Read once, since a stage sets this variable while it runs.
USERS_NUMBA_CACHE = os.environ.get("NUMBA_CACHE_DIR")


def compiled_folder(home: Home, source_digest: str) -> Path:
    """Numba's own cache misses edits in other files, so each version of the source has a folder."""
    return Path(USERS_NUMBA_CACHE or home.root / "compiled") / source_digest
