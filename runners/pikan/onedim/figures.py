"""The figures of one dimension."""

from collections.abc import Mapping

from ...reporting.charts import Chart, add_legend
from ..shared_figures import REFERENCE, ByArm, panels_of, rows_at, shown_times

QUANTITIES = {
    "zeta": ("zeta_error", "ζ"),
    "dzeta_dtau": ("velocity_error", "ζ′"),
    "d2zeta_dtau2": ("acceleration_mean_error", "ζ″"),
}


def figures(tables: Mapping[str, ByArm]) -> dict[str, Chart]:
    solution, errors, density, crossings = (tables[name] for name in ("solution", "errors", "density", "crossings"))
    charts = {
        "phase_space": _phase_space(solution),
        "fields": _fields(solution),
        "errors": _errors(errors),
        "density": _density(density),
    }
    return charts | ({"crossings": _crossings(crossings)} if len(next(iter(crossings.values()))) else {})


def _phase_space(arms: ByArm) -> Chart:
    figure, panels = panels_of(len(shown_times(arms)))
    for axes, tau in zip(panels[:, 0], shown_times(arms), strict=True):
        first = rows_at(arms, tau)[0][0]
        axes.plot(first["q"] + first["zeta_reference"], first["dzeta_dtau_reference"], **REFERENCE)
        for rows, style in rows_at(arms, tau):
            axes.plot(rows["q"] + rows["zeta"], rows["dzeta_dtau"], linewidth=0.9, **style)
        axes.set(ylabel=f"ζ′ at τ = {tau:g}")
    panels[-1, 0].set(xlabel="x [box lengths]")
    add_legend(figure)
    return Chart(
        figure,
        "Velocity against position, from each arm's first repeat. The spiral winds up with each shell crossing.",
        "solution",
    )


def _fields(arms: ByArm) -> Chart:
    figure, panels = panels_of(3, 2)
    # The time furthest from the known state, where errors are largest.
    first = next(iter(arms.values()))
    tau = first["tau"].iloc[int(((first["zeta"] - first["zeta_reference"]).abs()).argmax())]
    for (values, differences), (column, (_, symbol)) in zip(panels, QUANTITIES.items(), strict=True):
        shown = rows_at(arms, tau)
        values.plot(shown[0][0]["q"], shown[0][0][f"{column}_reference"], **REFERENCE)
        for rows, style in shown:
            values.plot(rows["q"], rows[column], linewidth=0.9, **style)
            differences.plot(rows["q"], rows[column] - rows[f"{column}_reference"], linewidth=0.9, **style)
        values.set(ylabel=symbol)
        differences.set(ylabel=f"Δ{symbol}")
    for axes in panels[-1]:
        axes.set(xlabel=f"q, at τ = {tau:g}")
    add_legend(figure)
    return Chart(
        figure, "Displacement, velocity and acceleration, and their differences from the N-body run.", "solution"
    )


def _errors(arms: ByArm) -> Chart:
    columns = dict(QUANTITIES.values())
    acceleration = "ζ″ jumps at caustics, so for it this is the mean error over the mean |ζ″|."
    if not all("acceleration_mean_error" in table for table in arms.values()):  # a run that an older release stored
        columns["acceleration_error"] = columns.pop("acceleration_mean_error")
        acceleration = (
            "ζ″ jumps at caustics, and a smooth network rounds those jumps off, so its largest error stays large."
        )
    figure, panels = panels_of(3)
    for axes, (column, symbol) in zip(panels[:, 0], columns.items(), strict=True):
        for arm, table in arms.items():
            shown = table[table[column] > 1e-6]
            axes.plot(shown["tau"], 100 * shown[column], markersize=2.5, **arm.points)
        axes.set(ylabel=f"{symbol} error [%]", ylim=(0, None))
    panels[-1, 0].set(xlabel="τ")
    add_legend(figure)
    return Chart(
        figure, f"The largest error at each time, over the N-body run's largest value. {acceleration}", "errors"
    )


def _density(arms: ByArm) -> Chart:
    figure, panels = panels_of(len(shown_times(arms)))
    for axes, tau in zip(panels[:, 0], shown_times(arms), strict=True):
        first = rows_at(arms, tau)[0][0]
        axes.plot(first["x"], first["density_reference"], **REFERENCE)
        for rows, style in rows_at(arms, tau):
            axes.plot(rows["x"], rows["density"], linewidth=0.9, **style)
        axes.set(ylabel=f"1 + δ at τ = {tau:g}", yscale="log")
    panels[-1, 0].set(xlabel="x [box lengths]")
    add_legend(figure)
    return Chart(
        figure, "The density, averaged in 1,024 cells. Its spikes are caustics, where the sheet folds.", "density"
    )


def _crossings(arms: ByArm) -> Chart:
    figure, panels = panels_of(2)
    times, differences = panels[:, 0]
    first = next(iter(arms.values()))
    times.plot(first["n"], first["tau_reference"], "o", color=REFERENCE["color"], markersize=9, label="N-body")
    differences.axhline(0, color="black", linewidth=0.8)
    for arm, table in arms.items():
        style = arm.points | {"linestyle": ""}
        times.plot(table["n"], table["tau"], **style)
        differences.plot(table["n"], 100 * (table["tau"] / table["tau_reference"] - 1), **style)
    times.set(ylabel="τ")
    differences.set(xlabel="crossing", ylabel="difference [%]")
    differences.xaxis.get_major_locator().set_params(integer=True)
    add_legend(figure)
    return Chart(
        figure,
        "When each halo's core turns inside out. Each crossing is several times more sensitive than the last, so "
        "beyond the fourth even N-body runs disagree.",
        "crossings",
    )
