"""Scores what the serving path made of labelled data."""
