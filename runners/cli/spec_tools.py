"""Commands for writing specs: validate, init and schema."""

from pathlib import Path
from typing import Annotated

import typer

from ... import specs
from ..reporting.terminal import print_json
from .options import Json, Overrides, PlugIns, SpecPath


def validate(spec: SpecPath, overrides: Overrides = None, _plug_ins: PlugIns = None, as_json: Json = False) -> None:
    """Check a spec and each of its runs. It reads no data files."""
    loaded = specs.load(spec, overrides or ())
    runs = len(specs.expand(loaded))
    if as_json:
        print_json({"name": loaded.name, "kind": loaded.kind, "runs": runs})
    else:
        typer.echo(f"{spec} is valid: {runs} {'run' if runs == 1 else 'runs'} of {loaded.kind}.")


def init(folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path()) -> None:
    """Write the example specs into specs/. No file is overwritten."""
    examples = Path(specs.__file__).parent
    for example in sorted(examples.rglob("*.yaml")):
        target = folder / "specs" / example.relative_to(examples)
        if target.exists():
            typer.echo(f"kept  {target}")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(example.read_bytes())
        typer.echo(f"wrote {target}")
    typer.echo(f"Next: dmreg run {folder / 'specs' / 'quickstart.yaml'}")


def schema(
    kind: Annotated[str | None, typer.Argument(help="One kind; by default all that are installed.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a reference of the fields instead.")] = False,
    _plug_ins: PlugIns = None,
) -> None:
    """Print the JSON Schema of specs. An editor can check and complete a spec with it."""
    from ...specs.schema import json_schema, reference

    if markdown:
        typer.echo(reference(kind), nl=False)
    else:
        print_json(json_schema(kind))
