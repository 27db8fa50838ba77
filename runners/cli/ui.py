"""The `ui` command."""

import html
import tempfile
import threading
from contextlib import suppress
from typing import Annotated

import typer


def ui(
    experiment: Annotated[
        str | None, typer.Argument(help="A spec's name; by default the one last asked about.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open the MLflow UI on an experiment's runs."""
    import webbrowser
    from pathlib import Path

    from ...registry.tracking.store import TrackingStore
    from ...registry.ui import runs_page, serve_ui
    from ...store.home import Home

    store = TrackingStore(Home())
    with store.explained():
        page = runs_page(store, experiment)
    if store.uri.startswith(("http://", "https://")):
        link = f"{store.uri.rstrip('/')}/{page}"
        typer.echo(link)
        if browser:
            webbrowser.open(link)
        return

    # Every user can read a browser's command line, so it gets a private file that leads on to the link.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="dmreg-ui-", suffix=".html") as forward:

        def show(link: str) -> None:
            typer.echo(link)
            if browser:
                forward.write(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">')
                forward.flush()
                # With some browsers the call lasts until they are closed.
                threading.Thread(target=webbrowser.open, args=[Path(forward.name).as_uri()], daemon=True).start()

        typer.echo("Starting the MLflow UI. Its link holds a secret: keep it to yourself. Ctrl-C stops it.", err=True)
        with suppress(KeyboardInterrupt):
            serve_ui(store, port, page, show)
