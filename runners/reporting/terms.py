"""The words and symbols that a report defines. A key lists the spellings of one term, parted by commas."""

import re
from collections.abc import Mapping

GENERAL_TERMS = {
    "arm": "One of the set-ups that the experiment compares.",
    "baseline": "The arm that another is judged against.",
    "condition": "One setting of the fields that the experiment varies. Every arm is run under each.",
    "repeat, seed": "A seed fixes the random numbers of a run. A repeat is the same run with another seed.",
    "test data": "The data on which results are scored.",
    "model that ignores its input": "A guess that needs no skill. A model is of use only if it scores better.",
    "Δ": "A difference.",
    "interval": (
        "The range in which the true value lies, with 95% confidence unless another is stated. "
        "That of a score allows for luck in the seeds and in the test data."
    ),
    "margin": "The largest difference that is too small to matter.",
    "verdict": "What the interval of a difference shows.",
}
VERDICTS = {
    "better": "The whole interval lies on the good side of zero, and some of it beyond the margin.",
    "worse": "The whole interval lies on the bad side of zero, and some of it beyond the margin.",
    "equivalent": "The whole interval lies within the margin, so any difference is too small to matter.",
    "inconclusive": "The data cannot tell. It does not mean that the arms are alike.",
    "no_skill": "Neither arm beats a model that ignores its input.",
    "none": "The arms could not be compared, and a note says why.",
}


class Glossary:
    """Gives each definition once, for the first part of a page that needs it."""

    def __init__(self, of_the_kind: Mapping[str, str]) -> None:
        general = {term: meaning for term, meaning in GENERAL_TERMS.items() if term not in of_the_kind}
        self._unused = dict(of_the_kind) | general

    def take(self, text: str) -> dict[str, str]:
        """The terms that `text` uses, and those that their definitions use in turn."""
        used = {term: meaning for term, meaning in self._unused.items() if _uses(text, term)}
        if not used:
            return {}
        for term in used:
            del self._unused[term]
        return used | self.take(" ".join(used.values()))


def _uses(text: str, term: str) -> bool:
    return any(re.search(_pattern(spelling), text) for spelling in term.split(", "))


def _pattern(spelling: str) -> str:
    """A word may be plural or open a sentence. A symbol stands as it is, and Δ may stand before another."""
    if spelling == "Δ":
        return "Δ(?!Σ)"  # ΔΣ is a symbol of its own
    if len(spelling) > 2 and spelling.islower():
        return rf"(?<![^\WΔ])(?i:{re.escape(spelling)})s?(?!\w)"
    return rf"(?<![^\WΔ]){re.escape(spelling)}(?!\w)"
