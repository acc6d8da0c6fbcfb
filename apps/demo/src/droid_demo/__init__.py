"""The droid-demo command."""
