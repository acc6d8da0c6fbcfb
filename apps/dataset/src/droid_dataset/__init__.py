"""The droid-dataset command."""
