"""The node as a running service: its threads, health, logs and metrics."""
