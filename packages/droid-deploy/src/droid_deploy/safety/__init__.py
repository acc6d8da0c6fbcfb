"""What stands between a policy and an arm: limits, checks on the sensors, and the stop."""
