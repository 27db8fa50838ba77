"""The MLflow UI, opened on an experiment's runs."""

import secrets
from collections.abc import Callable

from ..specs.errors import InputError
from ..specs.loading.messages import choose_from
from ..store.process_state import using_variables
from . import compat
from .access import RequireToken
from .loopback import HOST, answer_requests, listen
from .settings import library_settings
from .tracking.local_store import artifact_root
from .tracking.store import TrackingStore


def runs_page(store: TrackingStore, name: str | None) -> str:
    """The part of the address from its #. By default it is for the experiment with the newest run."""
    client = store.client
    experiments = store.experiments()
    if name is not None and name not in experiments:
        raise InputError(f"There is no experiment named {name!r}. {choose_from(name, experiments)}")
    if name is not None:
        experiment_id = experiments[name]
    elif newest := client.search_runs(list(experiments.values()), max_results=1, order_by=["start_time DESC"]):
        experiment_id = newest[0].info.experiment_id
    else:
        raise InputError(f"There are no runs in {store.name} yet. Start with: dmreg run specs/quickstart.yaml")
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def serve_ui(store: TrackingStore, port: int, page: str, on_ready: Callable[[str], None]) -> None:
    """Serves until a signal ends it. `on_ready` gets the link to `page`, with the secret that every request needs."""
    variables = compat.ui_variables(store.uri, artifact_root(store.home))
    with listen(port) as listener, library_settings(), using_variables(variables):
        app = compat.ui_application()
        token = secrets.token_urlsafe(32)
        # A browser keeps one set of cookies for all ports, and tunnels may bring it several UIs.
        cookie_name = f"dmreg-ui-{secrets.token_hex(4)}"
        on_ready(f"http://{HOST}:{port}/?token={token}{page}")
        answer_requests(RequireToken(app, token, cookie_name), listener)
