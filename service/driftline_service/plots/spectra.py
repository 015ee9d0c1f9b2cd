"""Spectra of a result's tracks."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from driftline.tpc.display import Spectra
from driftline_service.plots.figures import BLUE, PT_LABEL, dress, new_figure


def spectra_figure(spectra: Spectra, name: str) -> Figure:
    title = f"{name}: {spectra.n_tracks:,} tracks, without {spectra.later_legs:,} later legs of loopers"
    figure = new_figure(13, 8, title)
    rows = [["pt"] * 3 + ["dedx"] * 3, ["eta"] * 2 + ["phi"] * 2 + ["n_hits"] * 2]
    panes = figure.subplot_mosaic(rows, height_ratios=[3, 2])  # type: ignore[arg-type]
    for key, label in {"pt": PT_LABEL, "eta": "η", "phi": "φ (rad)", "n_hits": "hits"}.items():
        if histogram := getattr(spectra, key):
            panes[key].stairs(histogram.counts, histogram.edges, fill=True, facecolor=BLUE + "30", edgecolor=BLUE, lw=1)
            scale = "log" if key == "pt" and any(histogram.counts) else "linear"
            dress(panes[key], xlabel=label, ylabel="tracks per bin", xscale=scale, yscale=scale)
        else:
            panes[key].set_axis_off()
    if dedx := spectra.dedx:
        counts = np.ma.masked_equal(dedx.counts, 0)
        norm = LogNorm(1, max(10, int(np.max(dedx.counts))))
        mesh = panes["dedx"].pcolormesh(dedx.p_edges, dedx.dedx_edges, counts, norm=norm, rasterized=True)
        figure.colorbar(mesh, label="tracks", format="%g")
        dress(panes["dedx"], xlabel="$p$ (GeV/$c$)", ylabel="dE/dx (charge per cm)", xscale="log", yscale="log")
    else:
        panes["dedx"].set_axis_off()
    return figure
