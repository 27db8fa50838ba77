"""The home, for a command that has no need of MLflow."""

from contextlib import suppress
from typing import TYPE_CHECKING

from ...specs.errors import RunError

if TYPE_CHECKING:
    from ...store.home import Home


def open_home() -> "Home":
    from ...store.home import Home

    home = Home()
    if home.open_run_keys():
        from ...registry.tracking.store import TrackingStore

        with suppress(RunError):
            TrackingStore(home)  # closes the runs whose process has died
    return home
