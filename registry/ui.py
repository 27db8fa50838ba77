"""The MLflow UI, opened on an experiment's runs."""

import secrets
from collections.abc import Callable

from mlflow.exceptions import MlflowException

from ..specs.errors import InputError
from ..specs.loading.messages import choose_from
from ..store.process_state import using_variables
from . import compat
from .access import RequireToken
from .first_visit import WithPreferences
from .loopback import HOST, answer_requests, listen
from .models.versions import show_all_as_registered
from .settings import library_settings
from .tracking.answers import list_answers
from .tracking.local_store import artifact_root
from .tracking.store import TrackingStore
from .tracking.views import VIEW_KEY, VIEW_TAG, save_view


def runs_page(store: TrackingStore, name: str | None) -> str:
    """The part of the address from its #, with dmreg's view. By default it is for the experiment last asked about."""
    experiments = store.experiments()
    if name is not None and name not in experiments:
        raise InputError(f"There is no experiment named {name!r}. {choose_from(name, experiments)}")
    experiment_id = _last_asked(store, list(experiments.values())) if name is None else experiments[name]
    page = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    try:
        save_view(store, experiment_id)
    except MlflowException as error:
        # A team's server may let this user only read.
        if error.error_code != "PERMISSION_DENIED":
            raise
        if VIEW_TAG not in store.client.get_experiment(experiment_id).tags:
            return page
    return f"{page}&viewStateShareKey={VIEW_KEY}"


def _last_asked(store: TrackingStore, experiment_ids: list[str]) -> str:
    """A cached command starts no run, and one that is still at work has given no answer."""
    newest = store.client.search_runs(experiment_ids, max_results=1, order_by=["start_time DESC"])
    if not newest:
        raise InputError(f"There are no runs in {store.name} yet. Start with: dmreg run specs/quickstart.yaml")
    answers = list_answers(store)
    if answers and answers[0].asked >= newest[0].info.start_time:
        return answers[0].experiment_id
    return newest[0].info.experiment_id


def serve_ui(store: TrackingStore, port: int, page: str, on_ready: Callable[[str], None]) -> None:
    """Serves until a signal ends it. `on_ready` gets the link to `page`, with the secret that every request needs."""
    if store.is_local:
        with store.explained():
            show_all_as_registered(store)
    variables = compat.ui_variables(store.uri, artifact_root(store.home))
    with listen(port) as listener, library_settings(), using_variables(variables):
        app = WithPreferences(compat.ui_application())
        token = secrets.token_urlsafe(32)
        # A browser keeps one set of cookies for all ports, and tunnels may bring it several UIs.
        cookie_name = f"dmreg-ui-{secrets.token_hex(4)}"
        on_ready(f"http://{HOST}:{port}/?token={token}{page}")
        answer_requests(RequireToken(app, token, cookie_name), listener)
