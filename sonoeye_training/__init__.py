"""Data sets, the simulator, torch models, training, export and evaluation."""
