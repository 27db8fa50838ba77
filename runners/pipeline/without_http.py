"""Dask's scheduler and worker, without the HTTP port that each opens to every user, TLS or not."""

from typing import Any

from distributed import Scheduler, Worker
from distributed.node import ServerNode


class _WithoutHttp:
    def start_http_server(self: Any, *arguments: Any, **options: Any) -> None:
        # Dask needs the server object. Its port closes before the event loop can answer anything.
        ServerNode.start_http_server(self, *arguments, **options)
        self.http_server.stop()


class SchedulerWithoutHttp(_WithoutHttp, Scheduler):
    pass


class WorkerWithoutHttp(_WithoutHttp, Worker):
    pass
