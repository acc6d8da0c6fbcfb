"""The parts that ACT and the VLA are built from."""
