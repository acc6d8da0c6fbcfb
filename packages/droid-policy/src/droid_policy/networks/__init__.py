"""One file a policy. `droid_policy.registry` names them."""
