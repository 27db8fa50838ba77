"""What a search needs of its skies. Its trials must not see the test skies, on which the best of them is judged."""

from pathlib import Path

from ....specs.errors import InputError
from ...pipeline.context import Context, Inputs, Params
from ..overlap import shared_skies
from .stored import load_skies

HARM = "A search may not see the test skies, or its best trial would score too well on them."


def apart(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """`field` names the spec's section that gave the input `seen`."""
    field, seen = params["field"], load_skies(inputs["seen"])
    if copies := shared_skies(seen, load_skies(inputs["test"])):
        sky, copy = next(iter(copies.items()))
        raise InputError(
            f"{len(copies)} of the {len(seen)} skies of `{field}` are test skies: its {sky} is {copy} of `skies`. "
            f"{HARM} Give `{field}` other skies."
        )


def refuse_fit_on_test(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    raise InputError(f"Without `fit.skies`, priors are fitted to the test skies. {HARM} Give `fit.skies` other skies.")
