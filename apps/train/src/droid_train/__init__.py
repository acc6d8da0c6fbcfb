"""The droid-train command."""
