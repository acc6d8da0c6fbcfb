"""The droid-robot command."""
