"""Adapters that give the control loop a `Robot`."""
