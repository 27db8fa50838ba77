"""A model applied to a shear catalogue. A centre and redshifts belong to one cluster, so another's are params."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...specs.errors import InputError
from ...specs.lensing import Centre
from ...store.formats.shear.catalogue import Catalogue, catalogue_of
from ...store.formats.shear.circles import Circle
from ...store.formats.shear.clusters import Cluster
from ...store.formats.shear.cutouts import Cutout, cut_table, read_cutouts
from ...store.formats.shear.settings import Settings
from ...store.formats.tables.columns import Table
from .clusters.centred import DETECTED, Target, check_signs, circle_round, weigh_targets
from .clusters.field import Galaxies
from .clusters.found import Search, weighed_tables
from .clusters.tables import Tables
from .clusters.weigher import Known, Sources, Weigher
from .maps import SIGNIFICANT, checked_sky, peak_significance, require_convention
from .model import Model
from .tables import result_tables

WEIGHING_PARAMS = ("ra", "dec", "centre_sigma", "cluster", "source_distribution")
MAX_REDSHIFT = 20
UNCHECKED = "Not checked for %s: the sign convention, which only a detection can show."
OTHER_CLUSTER = "For another cluster, give the params ra, dec and lens_redshift."
SOURCES = "source_redshift, source_distribution=own for the model's n(z), or a column as columns=z=NAME"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """One field to predict."""

    name: str
    data: Table | Path  # a file is left unread if it may be cut round centres
    settings: Settings
    convention: str
    halos: int | None
    params: Mapping[str, Any]

    def cutouts(self, circles: Sequence[Circle], needs_redshifts: bool) -> Iterator[Cutout]:
        if isinstance(self.data, Path):
            return read_cutouts(self.data, self.settings, circles, needs_redshifts)
        return cut_table(self.data, self.settings, circles, needs_redshifts)


def is_centred(weigher: Weigher | None, params: Mapping[str, Any]) -> bool:
    return weigher is not None and (bool(weigher.known) or "ra" in params)


def catalogue_tables(model: Model, weigher: Weigher | None, request: Request) -> Tables:
    params = request.params
    _check(params, weigher)
    require_convention(request.convention)
    if weigher and is_centred(weigher, params):
        return _centred(model, weigher, request)
    return _blind(model, weigher, request)


def _check(params: Mapping[str, Any], weigher: Weigher | None) -> None:
    redshifts = {name: params[name] for name in ("lens_redshift", "source_redshift") if name in params}
    if weigher is None and (unusable := [name for name in (*WEIGHING_PARAMS, *redshifts) if name in params]):
        raise InputError(f"The param {unusable[0]} is for masses, which only the physical method gives.")
    for name, redshift in redshifts.items():
        if not 0 < redshift <= MAX_REDSHIFT:
            raise InputError(f"{name} is {redshift:g}, and must be above 0 and at most {MAX_REDSHIFT}.")
    if params.get("lens_redshift", 0) >= params.get("source_redshift", np.inf):
        raise InputError("Give both lens_redshift and source_redshift, with the sources beyond the lens.")
    if ("ra" in params or "dec" in params) and not {"ra", "dec", "lens_redshift"} <= params.keys():
        raise InputError(f"A centre needs its redshift too. {OTHER_CLUSTER}")
    try:
        Centre(ra=params.get("ra"), dec=params.get("dec"), sigma=params.get("centre_sigma") or None)
    except ValueError:
        raise InputError("ra and dec must be degrees on the sky, and centre_sigma 0 to 600 arcsec.") from None
    if "source_distribution" in params:
        has_own = weigher and weigher.sources and len(weigher.sources.redshifts) > 1
        if params["source_distribution"] != "own" or not has_own or "source_redshift" in params:
            raise InputError(
                "source_distribution can only be `own`, for a model that was made with an n(z), "
                "and without source_redshift."
            )


def _with_sources(weigher: Weigher, params: Mapping[str, Any], catalogue: Catalogue, is_own: bool) -> Weigher:
    if "source_redshift" in params:
        return replace(weigher, sources=Sources.at(params["source_redshift"]))
    if "source_distribution" in params:
        return weigher
    if "z" in catalogue.galaxies:
        return replace(weigher, sources=None)
    if is_own and weigher.sources:
        return weigher
    raise InputError(f"Give both lens_redshift and the redshifts of these galaxies: {SOURCES}.")


def _needs_redshifts(model: Model, params: Mapping[str, Any]) -> bool:
    assert model.catalogue
    return "z" in model.catalogue.used and "source_redshift" not in params


def _remark_on(name: str, catalogue: Catalogue) -> None:
    if catalogue.unused or len(catalogue.galaxies["ra"]) < catalogue.rows or catalogue.calibration != 1:
        log.warning("%s: %s", name, catalogue.summary)


def _blind(model: Model, weigher: Weigher | None, request: Request) -> Tables:
    assert model.catalogue and isinstance(request.data, Table)
    params = request.params
    if unusable := [name for name in ("centre_sigma", "cluster") if name in params]:
        raise InputError(f"The param {unusable[0]} needs a centre. {OTHER_CLUSTER}")
    catalogue = catalogue_of(request.data, request.settings, needs_redshifts=_needs_redshifts(model, params))
    _remark_on(request.name, catalogue)
    sky = checked_sky(request.name, catalogue.galaxies, request.convention, request.halos)
    is_own = sky.fingerprint == model.catalogue.fingerprint and not model.hides_masses
    redshift = params.get("lens_redshift", model.geometry.lens_redshift if is_own else None)
    if weigher and redshift:
        assert sky.centre
        weigher = _with_sources(weigher, params, catalogue, is_own)
        field = weigher.field(Cluster(sky.name, *sky.centre, redshift), Galaxies.of(catalogue), request.convention)
        search = Search.of(model, weigher, field, request.halos)
        tables = weighed_tables(search.model, weigher, field, *search.model.locate([search.sky]))
    elif "source_redshift" in params or "source_distribution" in params:
        raise InputError("Give both lens_redshift and source_redshift, with the sources beyond the lens.")
    else:
        model = replace(model, hides_masses=not is_own)
        tables = result_tables(model, model.locate([sky]))
    if tables["halos"].empty and peak_significance(sky) <= SIGNIFICANT:
        log.warning(UNCHECKED, sky.name)
    return tables


def _centred(model: Model, weigher: Weigher, request: Request) -> Tables:
    params = request.params
    if "centre_sigma" in params:
        weigher = replace(weigher, weighing=replace(weigher.weighing, centre_sigma=params["centre_sigma"] or None))
    weigher = _with_clusters(weigher, request)
    if request.halos == 0 or (weigher.is_sample and request.halos not in (None, 1)):
        raise InputError(f"halos is {request.halos}, but a centre has a halo, and in a sample only one.")
    circles = [circle_round(known.cluster, weigher.weighing.radii, weigher.omega_m) for known in weigher.known]
    cuts = request.cutouts(circles, _needs_redshifts(model, params))
    targets = []
    own_targets = []
    catalogue = None
    cut_name = ""
    for known, cut in zip(weigher.known, cuts, strict=True):
        if cut.catalogue:
            catalogue = cut.catalogue
            cut_name = known.cluster.name
            targets.append(Target(known.cluster, Galaxies.of(catalogue)))
            if targets[-1].fingerprint == known.fingerprint:
                own_targets.append(targets[-1])
    if catalogue is None:
        centre = "the given centre" if "ra" in params else f"any centre that the model knows. {OTHER_CLUSTER[:-1]}"
        raise InputError(f"{request.name} has too few galaxies round {centre}.")
    # A file of one cluster may reach into its neighbours' fields.
    targets = own_targets or targets
    _remark_on(f"Round {cut_name}", catalogue)
    weigher = replace(_with_sources(weigher, params, catalogue, bool(own_targets)), is_sample=len(targets) > 1)
    check_signs(request.name, targets, request.convention)
    tables = weigh_targets(weigher, [known.cluster for known in weigher.known], targets, request.convention)
    if request.halos not in (None, 1):
        field = weigher.field(targets[0].cluster, Galaxies.of(catalogue), request.convention)
        search = Search.of(model, weigher, field, request.halos)
        tables = weighed_tables(search.model, weigher, field, *search.model.locate([search.sky]))
    for row in tables["skies"].to_dict("records"):
        if row.get("not_weighed"):
            log.warning("Not weighed, %s: %s.", row["sky"], row["not_weighed"])
    if tables.get("stack_fit", tables["halos"])["signal_to_noise"].iloc[0] <= DETECTED:
        log.warning(UNCHECKED, request.name)
    return tables


def _with_clusters(weigher: Weigher, request: Request) -> Weigher:
    """Knowing only the clusters to weigh."""
    params = request.params
    if "ra" in params:
        cluster = Cluster(params.get("cluster", request.name), params["ra"], params["dec"], params["lens_redshift"])
        return replace(weigher, known=[Known(cluster, fingerprint="")], is_sample=False)
    if "lens_redshift" in params:
        raise InputError(f"This model weighs a halo at a given centre. {OTHER_CLUSTER}")
    if "cluster" not in params:
        return weigher
    named = [known for known in weigher.known if known.cluster.name == params["cluster"]]
    if not named:
        raise InputError(f"The model knows no cluster {params['cluster']}. {OTHER_CLUSTER}")
    return replace(weigher, known=named, is_sample=False)
