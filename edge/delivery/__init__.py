"""Sends results to their destinations."""
