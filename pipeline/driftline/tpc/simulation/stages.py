"""One simulated frame, stage by stage: collisions, transport, drift, overlap and read-out."""

from dataclasses import replace

import numpy as np

from driftline.tpc.simulation.collisions import SYSTEMS, Collisions, collide_many, collisions_behind
from driftline.tpc.simulation.digits import digitise
from driftline.tpc.simulation.distortion import SpaceCharge
from driftline.tpc.simulation.drift import DIFFUSION, MAX_SIN_PHI, drift_to_pads
from driftline.tpc.simulation.field import Solenoid
from driftline.tpc.simulation.gains import draw_gains
from driftline.tpc.simulation.options import Options
from driftline.tpc.simulation.overlap import merge_overlaps
from driftline.tpc.simulation.particles import Particles
from driftline.tpc.simulation.readout import Readout
from driftline.tpc.simulation.records import Clouds, Columns, Floats, Ints
from driftline.tpc.simulation.transport import transport
from driftline.tpc.simulation.truth import tabulate_collisions, tabulate_meta, tabulate_places, tabulate_truth


def run_stages(options: Options) -> tuple[Columns, Columns, Columns]:
    """The frame, its truth and its calibration."""
    # Each stage draws from its own stream, so that changing one effect leaves the stages before it as they were.
    streams = np.random.default_rng(options.seed).spawn(7)
    collision_rng, transport_rng, drift_rng, dead_rng, frame_rng, clock_rng, gain_rng = streams
    geometry, flaws = options.geometry, options.imperfections
    field = Solenoid(geometry, options.bz, flaws.field_variation)
    space_charge = SpaceCharge(geometry, options.bz, flaws.distortion)
    uneven = flaws.gain_spread or flaws.dead_pads
    gains = draw_gains(geometry, flaws.gain_spread, flaws.dead_pads, gain_rng) if uneven else None
    # Digits get their gains, and overlap, pad by pad.
    digits = options.table == "digits"
    readout = Readout(
        geometry, options.dead_share, dead_rng, gains=None if digits else gains, time_bins=options.time_bins
    )

    particles, collision, collisions = _sources(options, collision_rng, clock_rng)
    crossings = transport(particles, geometry, field, transport_rng, material=options.material)
    crossings = crossings.take(np.abs(np.sin(crossings.phi)) <= MAX_SIN_PHI)
    diffusion = DIFFUSION * options.diffusion_scale
    clouds = drift_to_pads(crossings, geometry, drift_rng, diffusion=diffusion, smearing=options.smearing)
    if options.events:
        clouds.event = collision[crossings.particle]
    if flaws.distortion:
        clouds, crosses = space_charge.displace(crossings, clouds)
        crossings, clouds = crossings.take(crosses), clouds.take(crosses)
    clouds = readout.amplify(_arrive(clouds, particles.t0[crossings.particle], options))

    seen = readout.sees(clouds)
    crossings, clouds = crossings.take(seen), clouds.take(seen)
    merging = options.merging and not digits
    signal, cluster_of_hit = merge_overlaps(clouds) if merging else (clouds, np.arange(len(clouds)))
    n_noise = round(len(signal) * options.noise_share / (1 - options.noise_share))
    clusters = Clouds.join([signal, readout.noise(n_noise, options.events or 1, frame_rng)])

    order = frame_rng.permutation(len(clusters))
    order = order[np.argsort(clusters.event[order], kind="stable")]
    clusters, frame_row = clusters.take(order), np.argsort(order)[cluster_of_hit]
    table = "points" if options.table == "points" else "clusters"
    frame = readout.points(clusters) if table == "points" else readout.clusters(clusters)
    if options.events:
        frame[f"{table}.event"] = clusters.event
    truth = tabulate_truth(particles, crossings, clouds.electrons, frame_row, len(clusters), geometry)
    truth |= tabulate_collisions(collisions, collision, numbered=bool(options.events))
    truth |= tabulate_places(frame) | tabulate_meta(options)
    if digits:
        frame = digitise(frame, geometry, frame_rng, time_bins=options.time_bins, gain=gains)
    return frame, truth, _calibration(options, gains, space_charge, field)


def _sources(
    options: Options, rng: np.random.Generator, clock_rng: np.random.Generator
) -> tuple[Particles, Ints, Collisions]:
    if options.particles is not None:
        return options.particles, *collisions_behind(options.particles)
    t0 = np.sort(clock_rng.uniform(0, options.latest_t0, options.n_collisions))
    return collide_many(SYSTEMS[options.collision], options.multiplicity, t0, rng)


def _arrive(clouds: Clouds, t0: Floats, options: Options) -> Clouds:
    """From here on, `drift` is the time on the read-out's clock, as a length at the nominal velocity."""
    speed = 1 + options.imperfections.drift_velocity_error
    delay = (t0 + options.imperfections.time_offset) * (options.geometry.drift_per_bin or 0)
    return replace(clouds, drift=clouds.drift / speed + delay, width_z=clouds.width_z / speed)


def _calibration(options: Options, gains: Floats | None, space_charge: SpaceCharge, field: Solenoid) -> Columns:
    flaws = options.imperfections
    arrays = {
        "gain": gains,
        "drift_per_bin": options.true_drift_per_bin if flaws.drift_velocity_error else None,
        "time_offset": flaws.time_offset or None,
        "distortion": space_charge.map() if flaws.distortion else None,
        "field": None if field.uniform else field.map(),
    }
    return {name: np.array(values, np.float32, order="C") for name, values in arrays.items() if values is not None}
