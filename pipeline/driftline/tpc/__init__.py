"""Track reconstruction in a time projection chamber. It uses the public API alone, as a plug-in would."""

from driftline.tpc.chain import CHAIN
from driftline.tpc.clustering.tables import ClusterFlag
from driftline.tpc.geometry import Geometry
from driftline.tpc.settings import TpcSettings
from driftline.tpc.tables import TrackFlag

__all__ = ["CHAIN", "ClusterFlag", "Geometry", "TpcSettings", "TrackFlag"]
