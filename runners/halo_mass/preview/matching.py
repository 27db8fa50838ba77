"""Which predicted halo is which true one. Two match if each holds over half of the other's particles."""

from dataclasses import dataclass

import numpy as np

UNMATCHED = -1


@dataclass(frozen=True)
class Matches:
    """One row for each pair. Over half of a halo cannot lie in two others, so none is in two pairs."""

    true: np.ndarray
    predicted: np.ndarray
    overlap: np.ndarray  # the particles in both, over those in either

    def partners(self, n_predicted: int) -> np.ndarray:
        """Each predicted halo's true one, or UNMATCHED."""
        partners = np.full(n_predicted, UNMATCHED)
        partners[self.predicted] = self.true
        return partners


def match_halos(
    true_of: np.ndarray, true_members: np.ndarray, predicted_of: np.ndarray, predicted_members: np.ndarray
) -> Matches:
    """`true_of` and `predicted_of` (N,) give each particle's halo, or −1."""
    in_both = (true_of >= 0) & (predicted_of >= 0)
    base = max(len(predicted_members), 1)
    pairs, shared = np.unique(true_of[in_both].astype(np.int64) * base + predicted_of[in_both], return_counts=True)
    true, predicted = np.divmod(pairs, base)
    is_match = (2 * shared > true_members[true]) & (2 * shared > predicted_members[predicted])
    overlap = shared / (true_members[true] + predicted_members[predicted] - shared)
    return Matches(true[is_match], predicted[is_match], overlap[is_match])


def of_halos(labels: np.ndarray, halo_of: np.ndarray, n_halos: int) -> np.ndarray:
    """For each halo, the label of one of its particles."""
    found = np.zeros(n_halos + 1, labels.dtype)
    found[halo_of] = labels
    return found[:-1]


def inherited(
    labels: np.ndarray, true_labels: np.ndarray, predicted_of: np.ndarray, n_predicted: int, matches: Matches
) -> np.ndarray:
    """A label, such as a block, for each predicted halo: that of its true halo, or else of one of its particles."""
    found = of_halos(labels, predicted_of, n_predicted)
    found[matches.predicted] = true_labels[matches.true]
    return found
