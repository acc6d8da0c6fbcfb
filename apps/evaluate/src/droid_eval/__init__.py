"""The droid-eval command."""
