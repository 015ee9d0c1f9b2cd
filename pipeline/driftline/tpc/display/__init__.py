"""What there is to see of a result, as small plain data: an event display, one track, and spectra."""

from driftline.tpc.display.picked import PickedTrack, pick_track
from driftline.tpc.display.scene import Scene, View, scene
from driftline.tpc.display.source import Source
from driftline.tpc.display.spectra import Histogram, Spectra, spectra

__all__ = ["Histogram", "PickedTrack", "Scene", "Source", "Spectra", "View", "pick_track", "scene", "spectra"]
