"""A model behind MLflow's scoring protocol, on loopback."""

from collections.abc import Callable

from mlflow.exceptions import MlflowException
from starlette.concurrency import run_in_threadpool
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .. import compat
from ..loopback import HOST, answer_requests, listen
from ..settings import library_settings
from .loading import LoadedModel


def serve(model: LoadedModel, port: int, on_ready: Callable[[str], None]) -> None:
    """Requests go to the pyfunc, which takes a table and never a path."""

    async def invocations(request: Request) -> Response:
        content_type = request.headers.get("content-type", "")
        return await run_in_threadpool(_answer, model, await request.body(), content_type)

    with library_settings(), listen(port) as listener:
        app = compat.scoring_application(model.pyfunc)
        # Ahead of MLflow's own route, which answers 500 to many a malformed request.
        app.router.routes.insert(0, Route("/invocations", invocations, methods=["POST"]))
        # Without this, a web page could reach the port through a name of its own that points at loopback.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
        on_ready(f"http://{HOST}:{port}/invocations")
        answer_requests(app, listener)


def _answer(model: LoadedModel, body: bytes, content_type: str) -> Response:
    try:
        with model.keeping_compiled_code():
            result = compat.score_request(model.pyfunc, body, content_type)
    except MlflowException as error:
        code = error.error_code if error.get_http_status_code() == 400 else "BAD_REQUEST"
        return JSONResponse({"error_code": code, "message": _encodable(error.message)}, 400)
    except Exception as error:  # MLflow wraps the model's errors, but not all of its parsers'
        message = f"The request cannot be read: {type(error).__name__}: {error}"
        return JSONResponse({"error_code": "BAD_REQUEST", "message": _encodable(message)}, 400)
    return Response(result.response, result.status, media_type=result.mimetype)


def _encodable(message: str) -> str:
    """A message may quote the request, and JSON can spell half a character."""
    return message.encode(errors="backslashreplace").decode()
