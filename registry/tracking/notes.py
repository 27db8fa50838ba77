"""Descriptions in the UI. dmreg and its users write into the same box, and dmreg changes only what it wrote itself."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import RunTag

from ...store.files import digest

NOTE_TAG = "mlflow.note.content"
MARK_TAG = "dmreg.note"  # the length and hash of the text that dmreg put there
MAX_NOTE_LENGTH = 5000


@dataclass(frozen=True)
class Note:
    """What the box holds, by who wrote it. A text of dmreg's that a user has altered is the user's."""

    dmregs: str
    users: str
    is_edited: bool  # emptying the box is an edit too

    @classmethod
    def of(cls, tags: Mapping[str, str]) -> "Note":
        text = tags.get(NOTE_TAG, "")
        mark = tags.get(MARK_TAG, _mark(""))
        length = mark.partition(" ")[0]
        if length.isdecimal():
            start, end = text[: int(length)], text[len(text) - int(length) :]
            if _mark(start) == mark:
                return cls(start, text.removeprefix(start).strip(), is_edited=text != start)
            if _mark(end) == mark:
                return cls(end, text.removesuffix(end).strip(), is_edited=True)
        return cls("", text, is_edited=True)

    def changes_for(self, description: str) -> dict[str, str]:
        """The tags to set so that the box holds `description`. None if it does, or if a user has edited it."""
        if self.is_edited or self.dmregs == _fitted(description):
            return {}
        return note_tags(description)


def note_tags(description: str, users: str = "") -> dict[str, str]:
    """The user's note is never cut, so a long one leaves less room for the description."""
    own = _fitted(description, room=MAX_NOTE_LENGTH - len(users))
    return {NOTE_TAG: "\n\n".join(filter(None, [own, users])), MARK_TAG: _mark(own)}


def describe_run(client: MlflowClient, run_id: str, description: str) -> None:
    """It reads the note afresh, since a user may have edited it during a long command."""
    if changes := Note.of(client.get_run(run_id).data.tags).changes_for(description):
        set_tags(client, run_id, changes)


def set_tags(client: MlflowClient, run_id: str, tags: Mapping[str, str]) -> None:
    client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)


def _fitted(description: str, room: int = MAX_NOTE_LENGTH) -> str:
    """Cut between paragraphs or words, never inside a number."""
    if len(description) > room:
        description = description[: max(room, 0)]
        description = description.rpartition("\n\n")[0] or description.rpartition(" ")[0]
    return description.strip()


def _mark(text: str) -> str:
    return f"{len(text)} {digest(text)[:12]}"
