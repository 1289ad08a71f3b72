"""What the lessons' agents are made of: `envs`, `models` and `training`."""
