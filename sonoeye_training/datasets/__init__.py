"""Training and evaluation data: the layouts that are read, their splits, and decoded frames."""
