"""The density inside a spherical halo."""


def over_mean(definition: str, omega_m: float, redshift: float) -> float:
    """Δ over the mean density, for vir (Bryan and Norman 1998, flat), 200m, 200c or 500c."""
    matter = omega_m * (1 + redshift) ** 3
    omega = matter / (matter + 1 - omega_m)
    if definition == "vir":
        return (177.65 + 82 * (omega - 1) - 39 * (omega - 1) ** 2) / omega
    return float(definition[:-1]) / (omega if definition.endswith("c") else 1)
