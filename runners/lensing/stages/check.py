"""What a search needs of its skies. Its trials must not see the test skies, on which the best of them is judged."""

from pathlib import Path
from typing import TYPE_CHECKING

from ....specs.errors import InputError
from ...pipeline.context import Context
from ..overlap import shared_skies
from .stored import load_skies

if TYPE_CHECKING:
    from ..arguments import CheckApart, RefuseFitOnTest

HARM = "A search may not see the test skies, or its best trial would score too well on them."


def apart(arguments: "CheckApart[Path]", out: Path, context: Context) -> None:
    field = arguments.field
    seen = load_skies(arguments.seen)
    if copies := shared_skies(seen, load_skies(arguments.test)):
        sky, copy = next(iter(copies.items()))
        raise InputError(
            f"{len(copies)} of the {len(seen)} skies of `{field}` are test skies: its {sky} is {copy} of `skies`. "
            f"{HARM} Give `{field}` other skies."
        )


def refuse_fit_on_test(arguments: "RefuseFitOnTest", out: Path, context: Context) -> None:
    raise InputError(f"Without `fit.skies`, priors are fitted to the test skies. {HARM} Give `fit.skies` other skies.")
