"""The tables that users send and receive. Lengths are in cm, momenta in GeV/c and angles in radians."""

from enum import IntFlag
from typing import Annotated, NamedTuple

from driftline import F32, I32, I64, U8, About

EventColumn = Annotated[I64, About("tells the triggered events of a frame apart", optional=True)]


class Clusters(NamedTuple):
    sector: Annotated[U8, About("0 to n-1 on side A (z > 0), n to 2n-1 on side C")]
    row: Annotated[U8, About("pad row, from the innermost")]
    pad: Annotated[F32, About("centroid; a whole number is a pad's centre")]
    time: Annotated[F32, About("centroid, in time bins")]
    qmax: Annotated[F32, About("peak charge, in ADC counts")]
    qtot: Annotated[F32, About("total charge, in ADC counts")]
    sigma_pad: Annotated[F32, About("RMS width, in pads", optional=True)]
    sigma_time: Annotated[F32, About("RMS width, in time bins", optional=True)]
    flags: Annotated[I32, About("the cluster finder's flags; tracking does not use them", optional=True)]
    event: EventColumn


class Points(NamedTuple):
    x: Annotated[F32, About("global, in cm")]
    y: Annotated[F32, About("global, in cm")]
    z: Annotated[F32, About("global, in cm")]
    sector: Annotated[U8, About("by default, from the azimuth and the sign of z", optional=True)]
    row: Annotated[U8, About("by default, the nearest", optional=True)]
    charge: Annotated[F32, About("total charge, in any unit", optional=True)]
    event: EventColumn


class TrackFlag(IntFlag):
    CROSSES_SECTORS = 1
    CROSSES_ELECTRODE = 2
    MERGED = 4
    SHARES_HITS = 8
    LATER_LEG = 16


class Tracks(NamedTuple):
    alpha: Annotated[F32, About("azimuth of the sector frame in which the state at the inner end is given")]
    x: Annotated[F32, About("along the sector's axis, in cm")]
    y: Annotated[F32, About("along the pad row, in cm")]
    z: Annotated[F32, About("in cm, for the track's t0")]
    sin_phi: Annotated[F32, About("sine of the direction in the sector frame")]
    tgl: Annotated[F32, About("tangent of the dip angle")]
    q_over_pt: Annotated[F32, About("in c/GeV; NaN with no field")]
    cov: Annotated[F32, About("lower triangle of the covariance of y, z, sin_phi, tgl, q_over_pt", width=15)]
    chi2: Annotated[F32, About("of the accepted hits, with the errors of detector.resolution")]
    ndf: Annotated[I32, About("degrees of freedom")]
    n_hits: Annotated[I32, About("accepted hits")]
    flags: Annotated[I32, About(", ".join(f"{flag.value}: {str(flag.name).lower()}" for flag in TrackFlag))]
    t0: Annotated[F32, About("the collision's time, in bins; 0 when triggered")]
    t0_sigma: Annotated[F32, About("its error, in bins; 0 when triggered")]
    pt: Annotated[F32, About("at the inner end, in GeV/c; NaN with no field")]
    charge: Annotated[I32, About("+1 or -1 for a particle moving outward; 0 with no field")]
    phi: Annotated[F32, About("direction at the closest approach to the beam line, from -pi to pi")]
    eta: Annotated[F32, About("pseudorapidity")]
    dca_xy: Annotated[F32, About("distance of that approach, in cm; positive if the beam line is to the right")]
    z0: Annotated[F32, About("z of that approach, in cm")]
    dedx: Annotated[F32, About("truncated mean of charge per cm, if the input has charges", optional=True)]
    vertex: Annotated[I32, About("row of vertices, or -1; there if vertices is among the outputs", optional=True)]
    event: EventColumn


class Vertices(NamedTuple):
    x: Annotated[F32, About("global, in cm")]
    y: Annotated[F32, About("global, in cm")]
    z: Annotated[F32, About("global, in cm")]
    t0: Annotated[F32, About("the collision's time, in bins; 0 when triggered")]
    n_tracks: Annotated[I32, About("tracks that name this vertex")]
    event: EventColumn


class TrackHits(NamedTuple):
    track: Annotated[I32, About("row of tracks; rising, with each track's hits from the inside out")]
    cluster: Annotated[I32, About("row of the frame's clusters or points")]
