"""The step from digits to clusters."""

import math

import numpy as np

from driftline import I32, Run, absent, clamp, f32, kernel, scan, step
from driftline.tpc.calibration.gain import cluster_gain
from driftline.tpc.clustering.checks import frame_bins, refuse_stray_pads
from driftline.tpc.clustering.cuts import ClusteringCuts
from driftline.tpc.clustering.hills import measure_hills
from driftline.tpc.clustering.lines import Lines, deal_into_lines, pads_in
from driftline.tpc.clustering.peaks import Peaks, find_peaks
from driftline.tpc.clustering.shapes import (
    CHARGE,
    HEIGHT,
    PAD,
    PAD_VARIANCE,
    SHAPE_FIELDS,
    TIME,
    TIME_VARIANCE,
    Shapes,
    field_of,
)
from driftline.tpc.clustering.sharing import share_overlaps
from driftline.tpc.clustering.tables import ClusterFlag, Digits
from driftline.tpc.clustering.words import pad_of, stamp_of
from driftline.tpc.events import Events, number_events
from driftline.tpc.layout import Layout
from driftline.tpc.settings import TpcSettings
from driftline.tpc.tables import Clusters

POSITION_STEPS, WIDTH_STEPS = 64.0, 32.0  # in a pad or bin; what compression keeps exactly
EDGE_PADS = 2
MAX_LOST = 0.4  # of a cluster's charge, to zero suppression
NARROWING = 3.0  # the share by which that lessens a variance, for each share of the charge
SINGLE_VARIANCE = 1e-3


def rounded(value: float, steps: float) -> float:
    return f32(int(value * steps + (0.5 if value > 0.0 else -0.5))) / steps


def past_row_end(offset: float, peak_pad: int, last_pad: int) -> float:
    """A peak on a row's outermost pad has lost a flank, so its centroid moves only half as far as the cloud does."""
    inward = f32(int(peak_pad == 0) - int(peak_pad == last_pad))
    return offset - inward * clamp(0.5 - inward * offset, 0.0, 0.5)


def measure(cluster: int, peak: int, gain: float, shapes: Shapes, cuts: ClusteringCuts, clusters: Clusters) -> None:
    """Charges return to the raw scale. A Gaussian loses the share threshold / height of its charge to a threshold."""
    height = field_of(shapes, peak, HEIGHT) * gain
    lost = clamp(cuts.zero_suppression / height, 0.0, MAX_LOST)
    clusters.qmax[cluster] = rounded(height, 1.0)
    clusters.qtot[cluster] = rounded(field_of(shapes, peak, CHARGE) * gain / (1.0 - lost), 1.0)
    widening = 1.0 + NARROWING * lost
    clusters.sigma_pad[cluster] = rounded(math.sqrt(field_of(shapes, peak, PAD_VARIANCE) * widening), WIDTH_STEPS)
    clusters.sigma_time[cluster] = rounded(math.sqrt(field_of(shapes, peak, TIME_VARIANCE) * widening), WIDTH_STEPS)


@kernel
def list_clusters(
    peak: int,
    peaks: Peaks,
    shapes: Shapes,
    places: I32,
    lines: Lines,
    events: Events,
    layout: Layout,
    cuts: ClusteringCuts,
    clusters: Clusters,
) -> None:
    if shapes.is_kept[peak] == 0:
        return
    cluster, word, line = places[peak], shapes.word[peak], peaks.line[peak]
    row, rank = line % layout.n_rows, stamp_of(word) >> lines.event_shift
    clusters.sector[cluster], clusters.row[cluster] = line // layout.n_rows, row
    if len(clusters.event) > 0:
        clusters.event[cluster] = events.numbers[rank]

    peak_pad, last_pad = pad_of(word), pads_in(layout, row) - 1
    offset = rounded(past_row_end(field_of(shapes, peak, PAD), peak_pad, last_pad), POSITION_STEPS)
    pad = clamp(f32(peak_pad) + offset, -0.5, f32(last_pad) + 0.5)
    time = f32(stamp_of(word) - (rank << lines.event_shift)) + rounded(field_of(shapes, peak, TIME), POSITION_STEPS)
    clusters.pad[cluster], clusters.time[cluster] = pad, clamp(time, 0.0, f32(lines.n_bins - 1))
    measure(cluster, peak, cluster_gain(layout, line, row, pad), shapes, cuts, clusters)

    is_single = min(field_of(shapes, peak, PAD_VARIANCE), field_of(shapes, peak, TIME_VARIANCE)) < SINGLE_VARIANCE
    flags = shapes.flags[peak] | (ClusterFlag.EDGE if min(peak_pad, last_pad - peak_pad) < EDGE_PADS else 0)
    clusters.flags[cluster] = flags | (ClusterFlag.SINGLE if is_single else 0)


@step
async def find_clusters(run: Run, digits: Digits, layout: Layout, settings: TpcSettings) -> Clusters:
    """Find the peaks among the digits, share out the charge about them, and measure each cluster."""
    cuts = settings.clustering
    await refuse_stray_pads(run, digits, layout)
    events = await number_events(run, digits.event)
    lines = deal_into_lines(run, digits, events, layout, cuts, frame_bins(settings))
    run.release(*digits)
    peaks = await find_peaks(run, lines, layout, cuts)
    n_peaks = len(peaks.digit)
    flags, is_kept, is_crowded = (run.empty(n_peaks, np.int32) for _ in range(3))
    shapes = Shapes(
        run.empty(n_peaks, np.int64), run.empty(n_peaks * SHAPE_FIELDS, np.float32), flags, is_kept, is_crowded
    )
    run.launch(measure_hills, n_peaks, peaks, lines, layout, cuts, shapes)
    await share_overlaps(run, peaks, lines, layout, cuts, shapes)
    run.release(lines.words)
    places = scan(run, shapes.is_kept)
    count = await run.count(places)
    sector, row = run.empty(count, np.uint8), run.empty(count, np.uint8)
    pad, time, qmax, qtot, sigma_pad, sigma_time = (run.empty(count, np.float32) for _ in range(6))
    event = run.empty(count, np.int64) if events.numbers.present else absent(np.int64)
    clusters = Clusters(sector, row, pad, time, qmax, qtot, sigma_pad, sigma_time, run.empty(count, np.int32), event)
    run.launch(list_clusters, n_peaks, peaks, shapes, places, lines, events, layout, cuts, clusters)
    return clusters
