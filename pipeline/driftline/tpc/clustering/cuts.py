"""The cluster finder's settings. Charges are in ADC counts."""

from pydantic import Field

from driftline import Settings

MAX_ADC = 65_535


class ClusteringCuts(Settings):
    zero_suppression: float = Field(2.0, ge=0, le=MAX_ADC)
    """The charge below which the electronics send no digit. Clusters are corrected for what that cuts off."""
    saturation: float = Field(1023.0, gt=0, le=MAX_ADC)
    """A digit with this charge or more is saturated."""
    min_peak: float = Field(3.0, ge=0, le=MAX_ADC)
    """A peak must be higher than this."""
    min_charge: float = Field(6.0, ge=0, le=MAX_ADC)
    """A cluster's digits must add up to more than this."""
    min_dip: float = Field(1.0, ge=0, le=MAX_ADC)
    """A peak is taken for noise on a higher one unless the charge between them dips by this."""
    min_dip_share: float = Field(0.02, ge=0, le=1)
    """The share of the lower peak that is added to `min_dip`, since a track ionises unevenly."""
    noisy_bins: int = Field(200, ge=1, le=1025)
    """A pad is noisy if it has digits in this many bins of a stretch of 512 to 1024, and twice its row's mean."""
