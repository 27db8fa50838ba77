"""Keeps the other users of a machine out of a web application."""

import secrets
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

REFUSAL = "Open the link that `dmreg ui` printed. For an MLflow client, set MLFLOW_TRACKING_TOKEN to the link's token."


@dataclass(frozen=True, repr=False)
class RequireToken:
    """A request passes with the token as its bearer header, or in the cookie that `/?token=` sets."""

    app: ASGIApp
    token: str
    cookie_name: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            # The browser keeps the part after #, and the token leaves its address bar.
            answer = RedirectResponse("/", status_code=303)
            answer.set_cookie(self.cookie_name, self.token, httponly=True, samesite="lax")
        elif self._has_bearer(request) or self._has_cookie(request):
            answer = self.app
        else:
            answer = PlainTextResponse(REFUSAL, status_code=401, headers={"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)

    def _has_bearer(self, request: HTTPConnection) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self._is_token(given)

    def _has_cookie(self, request: HTTPConnection) -> bool:
        # SameSite ignores ports, so the browser also sends the cookie for a page that another user serves here.
        origin = request.headers.get("origin")
        if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
            return False
        return self._is_token(request.cookies.get(self.cookie_name, ""))

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())
