"""Simulated collisions in a TPC, with the truth behind every cluster."""

from driftline.tpc.simulation.event import Simulation, simulate
from driftline.tpc.simulation.options import Imperfections
from driftline.tpc.simulation.particles import ELECTRON_MASS, KAON_MASS, PION_MASS, PROTON_MASS, Particles

__all__ = [
    "ELECTRON_MASS",
    "KAON_MASS",
    "PION_MASS",
    "PROTON_MASS",
    "Imperfections",
    "Particles",
    "Simulation",
    "simulate",
]
