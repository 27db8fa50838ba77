"""Gives a browser that is new to the MLflow UI the preferences that suit dmreg. Its user can change each."""

import json
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .compat import BROWSER_PREFERENCES

SCRIPT = "".join(
    f"<script>localStorage[{json.dumps(name)}] ??= {json.dumps(json.dumps(value))}</script>"
    for name, value in BROWSER_PREFERENCES.items()
).encode()


@dataclass(frozen=True, repr=False)
class WithPreferences:
    """Adds a script to the end of the UI's one page. The UI's own scripts are deferred, so they run after it."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_page = False

        async def send_with_script(message: Message) -> None:
            nonlocal is_page
            if message["type"] == "http.response.start" and message["status"] == 200:
                is_page = True
                del MutableHeaders(scope=message)["content-length"]
            elif is_page and not message.get("more_body"):
                message["body"] = message.get("body", b"") + SCRIPT
            await send(message)

        await self.app(scope, receive, send_with_script if scope["path"] == "/" else send)
