"""The metrics. A validation has no reference, so its rows hold the residual alone."""

from ..pipeline.evaluation import Rows


def score(rows: Rows) -> dict[str, float]:
    return {name: float(rows[name].max()) for name in ("zeta_error", "velocity_error", "residual") if name in rows}
