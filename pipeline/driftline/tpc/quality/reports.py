"""Everything that the truth says about a result, as plain data."""

import math
from dataclasses import dataclass
from itertools import pairwise

from pydantic_core import to_json

from driftline.tpc.quality.columns import Tables, column
from driftline.tpc.quality.residuals import Parameter, compare_parameters
from driftline.tpc.quality.scores import MIN_HITS, MIN_PT, MIN_PURITY, Quality, Verdict
from driftline.tpc.quality.statistics import Spread, spread
from driftline.tpc.quality.vertices import VertexQuality, judge_vertices

REPORT_FORMAT = 1
PT_EDGES = (0.0, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, math.inf)
ETA_EDGES = (-math.inf, -1.2, -0.9, -0.6, -0.3, 0.0, 0.3, 0.6, 0.9, 1.2, math.inf)


@dataclass(frozen=True)
class Bin:
    """Particles count by their true value at birth, and tracks by their fitted one."""

    low: float
    high: float
    quality: Quality


@dataclass(frozen=True)
class Report:
    format: int
    cuts: dict[str, float]
    overall: Quality
    by_pt: list[Bin]
    by_eta: list[Bin]
    parameters: dict[str, Parameter]
    dedx: Spread
    """The best tracks' dE/dx over their true ionisation; its median is the dE/dx of a minimum-ionising particle."""
    vertices: VertexQuality | None
    """None if the result has no `vertices`."""

    def to_json(self) -> str:
        """With null for NaN, and for the open end of a bin."""
        return to_json(self, indent=2, inf_nan_mode="null").decode()


def report(
    truth: Tables, result: Tables, *, min_pt: float = MIN_PT, min_hits: int = MIN_HITS, min_purity: float = MIN_PURITY
) -> Report:
    """Judge a result in full, with the cuts of `score`. Raises `FrameError` if the two do not belong together."""
    verdict = Verdict(truth, result, min_pt, min_hits, min_purity)

    def binned(name: str, edges: tuple[float, ...]) -> list[Bin]:
        values = column(truth, f"particles.{name}"), column(result, f"tracks.{name}")
        return [
            Bin(low, high, verdict.quality(*((low <= each) & (each < high) for each in values)))
            for low, high in pairwise(edges)
        ]

    return Report(
        format=REPORT_FORMAT,
        cuts={"min_pt": min_pt, "min_hits": min_hits, "min_purity": min_purity},
        overall=verdict.quality(),
        by_pt=binned("pt", PT_EDGES),
        by_eta=binned("eta", ETA_EDGES),
        parameters=compare_parameters(truth, result, verdict.best, verdict.found),
        dedx=spread(verdict.dedx_ratio),
        vertices=judge_vertices(truth, result, verdict) if "vertices.z" in result else None,
    )
