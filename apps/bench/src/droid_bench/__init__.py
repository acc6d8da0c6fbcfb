"""The droid-bench command."""
