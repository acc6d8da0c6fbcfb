"""Pages, plots and clips. Only this part of the package imports matplotlib."""

from droid_analytics.report.dataset_page import ANALYSIS_FILES, write_analysis
from droid_analytics.report.episode_page import write_episode_page

__all__ = ["ANALYSIS_FILES", "write_analysis", "write_episode_page"]
