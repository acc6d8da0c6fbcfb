"""From a checkpoint to a bundle. Only this part of the package imports torch and droid-data."""
