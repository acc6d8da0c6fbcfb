"""Whether a dataset is safe to train on."""

from droid_analytics.checks.entry import check_dataset, check_source, sample_of
from droid_analytics.checks.inspection import Inspection, Progress

__all__ = ["Inspection", "Progress", "check_dataset", "check_source", "sample_of"]
