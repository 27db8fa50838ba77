"""Pages as the report needs them, in the folder of the answer's figures."""

import io
from dataclasses import dataclass
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from pydantic import TypeAdapter

from ..charts import DPI, WIDTH
from .contents import PANEL_HEIGHT, Listing, Pages

FOLDER = "pages"
CONTENTS = "contents.json"
PALETTE = 48  # colours, which make a picture a third of the size
NEARLY_WHITE = 250


@dataclass(frozen=True)
class DrawnPages:
    listing: Listing
    captions: list[str]  # of each panel


def picture_path(figures: Path, entry: int, panel: int) -> Path:
    """By number, since an entry's name is a user's text."""
    return figures / FOLDER / f"{entry}-{panel}.png"


def save_pages(pages: Pages, figures: Path) -> None:
    (figures / FOLDER).mkdir()
    for panel_number, panel in enumerate(pages.panels):
        canvas = FigureCanvasAgg(Figure(figsize=(WIDTH, PANEL_HEIGHT), dpi=DPI))
        show = panel.start(canvas.figure)
        for number, entry in enumerate(pages.listing.entries):
            show(entry.name)
            picture_path(figures, number, panel_number).write_bytes(_small_png(canvas))
    drawn = DrawnPages(pages.listing, [panel.caption for panel in pages.panels])
    (figures / FOLDER / CONTENTS).write_bytes(TypeAdapter(DrawnPages).dump_json(drawn))


def pages_in(figures: Path) -> DrawnPages | None:
    path = figures / FOLDER / CONTENTS
    return TypeAdapter(DrawnPages).validate_json(path.read_bytes()) if path.exists() else None


def _small_png(canvas: FigureCanvasAgg) -> bytes:
    canvas.draw()
    picture = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba())).convert("RGB")
    content = io.BytesIO()
    small = picture.quantize(PALETTE, Image.Quantize.FASTOCTREE)
    # Each colour is a mean of several, which would leave the background a faint grey.
    small.putpalette([255 if level > NEARLY_WHITE else level for level in small.getpalette() or []])
    small.save(content, format="png")
    return content.getvalue()
