"""Dask's scheduler and worker, without the HTTP port that each opens to every user, TLS or not."""

from typing import Any

from distributed import Scheduler, Worker
from distributed.node import ServerNode


class _WithoutHttp(ServerNode):
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        # Dask needs the server object. Its port closes before the event loop can answer anything.
        super().start_http_server(*arguments, **options)
        self.http_server.stop()


class SchedulerWithoutHttp(Scheduler, _WithoutHttp):
    pass


class WorkerWithoutHttp(Worker, _WithoutHttp):  # pyright: ignore[reportIncompatibleMethodOverride]
    pass
