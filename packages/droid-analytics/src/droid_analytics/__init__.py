"""Trajectory measures, health checks and reports for LeRobot datasets."""
