"""A MkDocs hook. It spells options such as `--set` in the search index as docs/search-options.js does in a query."""

import json
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority

NON_BREAKING_HYPHEN = "\u2011"


@event_priority(-100)  # after the search plug-in has written the index
def on_post_build(config: MkDocsConfig) -> None:
    path = Path(config.site_dir, "search", "search_index.json")
    index = json.loads(path.read_bytes())
    for section in index["docs"]:
        section["text"] = section["text"].replace("--", 2 * NON_BREAKING_HYPHEN)
    path.write_text(json.dumps(index), encoding="utf-8")
