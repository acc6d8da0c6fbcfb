"""`--policy success`: whether an episode achieved its task, as a calibrated probability."""
