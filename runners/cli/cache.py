"""dmreg cache ls and gc."""

from typing import Annotated

import typer

from ..reporting.terminal import print_json, print_table
from .home import open_home
from .options import Json

app = typer.Typer(help="Show and free the cache's disk.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def ls(as_json: Json = False) -> None:
    """Show what the home holds, by stage."""
    from rich.filesize import decimal

    from ...store.cleaning import size_of, stored

    home = open_home()
    entries = sorted(stored(home.cache_folder.root / "cache"), key=lambda entry: -entry.bytes)
    parts = {folder.name: size_of(folder) for folder in sorted(home.root.iterdir()) if folder.is_dir()}
    parts |= (
        {str(home.cache_folder.root / "cache"): sum(entry.bytes for entry in entries)}
        if home.cache_folder.is_shared
        else {}
    )
    if as_json:
        listed = [{"key": entry.key, "name": entry.name, "bytes": entry.bytes} for entry in entries]
        print_json({"entries": listed, "bytes": sum(entry.bytes for entry in entries), "home": parts})
        return
    groups: dict[str, list[int]] = {}
    for entry in entries:
        stage = entry.function.removeprefix("dmreg.runners.").replace(".stages", "").removesuffix(":run")
        groups.setdefault(stage or entry.name, []).append(entry.bytes)
    rows = [
        [name, str(len(sizes)), decimal(sum(sizes))] for name, sizes in sorted(groups.items(), key=lambda g: -sum(g[1]))
    ]
    print_table(
        ["stage", "entries", "size"], [rows, [[f"{name}/", "", decimal(size)] for name, size in parts.items() if size]]
    )


@app.command()
def gc(
    everything: Annotated[
        bool, typer.Option("--all", help="Empty the cache. Runs and models keep their copies.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Remove entries that no logged run used."""
    from rich.filesize import decimal

    from ...store.home import Home
    from ..workflows.gc import collect_garbage

    sweep = collect_garbage(open_home() if everything else Home(), everything, dry_run)
    freed = sum(entry.bytes for entry in sweep.removed)
    if as_json:
        print_json({"removed": [entry.key for entry in sweep.removed], "bytes": freed, "busy": sweep.is_busy})
    elif sweep.is_busy:
        typer.echo("Another dmreg command is using the cache, so nothing was removed. Try again when it ends.")
    else:
        typer.echo(f"{'Would remove' if dry_run else 'Removed'} {len(sweep.removed)} entries, {decimal(freed)}.")
