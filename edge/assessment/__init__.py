"""From what has arrived to a report: resolving, encoding and concluding exams."""
