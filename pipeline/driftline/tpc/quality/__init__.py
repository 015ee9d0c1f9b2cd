"""Judge a result against a simulation's truth."""

from driftline.tpc.quality.matching import Matches, match_tracks
from driftline.tpc.quality.reports import Report, report
from driftline.tpc.quality.scores import Quality, findable, score
from driftline.tpc.quality.text import report_text

__all__ = ["Matches", "Quality", "Report", "findable", "match_tracks", "report", "report_text", "score"]
