"""The metrics. A validation has no reference, so its rows hold the residual alone."""

from ..pipeline.evaluation import Rows

METRICS = ("zeta_error", "zeta_rms_error", "velocity_error", "residual")


def score(rows: Rows) -> dict[str, float]:
    return {name: float(values.max()) for name, values in rows.items() if name in METRICS}
