"""Ctrl-C, a scheduler's SIGTERM, and the SIGHUP of a terminal that closes.

Each raises in whatever code is running, and a library may swallow that or turn it into an error of its own. So it is
also remembered, and never taken for a fault of a run.
"""

import signal
import sys

_heard: list[int] = []


def listen() -> None:
    def hear(number: int, _frame: object) -> None:
        # A second one ends the process at once. But a closing terminal and its shell each send a SIGHUP.
        signal.signal(number, signal.SIG_IGN if number == signal.SIGHUP else signal.SIG_DFL)
        _heard.append(number)
        check()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, hear)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, hear)
    # Raised in a finaliser, it would be printed and dropped. The next `check` raises it again.
    sys.unraisablehook = lambda error: None if _heard else sys.__unraisablehook__(error)


def check() -> None:
    if _heard:
        raise SystemExit(128 + _heard[0])
