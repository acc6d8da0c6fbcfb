"""A simulated Franka tabletop. Importing this package registers its Gymnasium environments."""

import gymnasium

_ENTRY = "droid_sim.env:TabletopEnv"
gymnasium.register("TabletopBasic-v0", _ENTRY, max_episode_steps=150, kwargs={"scene": "basic"})
gymnasium.register("Tabletop-v0", _ENTRY, max_episode_steps=150, kwargs={"scene": "full"})
