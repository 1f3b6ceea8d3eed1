"""The local farm: a private Redis under FARM_HOME, and a worker for each build."""
