"""A Griffe extension. The source describes a field in a comment on its line, which the API page shows as its text."""

import io
import tokenize
from typing import Any

import griffe


class FieldComments(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        if attr.docstring is not None:
            return
        for token in tokenize.generate_tokens(io.StringIO(attr.source).readline):
            is_for_a_tool = token.string.startswith(("# noqa", "# pyright"))
            if token.type == tokenize.COMMENT and not is_for_a_tool:
                attr.docstring = griffe.Docstring(token.string.removeprefix("# "), parent=attr)
