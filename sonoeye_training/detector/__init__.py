"""The detector, which looks for each finding at each place in a frame, and how it learns."""
