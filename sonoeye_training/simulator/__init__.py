"""Simulated eye exams: a cohort, a phantom for each view, its echoes, and a scanner's screen."""
