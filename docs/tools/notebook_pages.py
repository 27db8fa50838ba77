"""A MkDocs hook. Each notebook gets a page, made from its saved outputs, and stays in the site as a download."""

import io
from pathlib import PurePosixPath

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from nbconvert import MarkdownExporter


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for notebook in [file for file in files if file.src_uri.endswith(".ipynb")]:
        path = PurePosixPath(notebook.src_uri)
        text, resources = MarkdownExporter().from_file(io.StringIO(notebook.content_string), {"unique_key": path.stem})
        title, _, body = text.partition("\n")
        page = f'{title}\n\n[Download this notebook]({path.name}){{download="{path.name}"}}\n{body}'
        files.append(File.generated(config, str(path.with_suffix(".md")), content=page))
        for name, picture in resources["outputs"].items():
            files.append(File.generated(config, str(path.with_name(name)), content=picture))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """A link to a notebook works in the repository as it stands. In the site it leads to the notebook's page."""
    if page.file.generated_by:
        return markdown
    return markdown.replace(".ipynb)", ".md)")
