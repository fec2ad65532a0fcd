"""The pictures of a result: heatmaps, the summary page, and both as a PDF."""
