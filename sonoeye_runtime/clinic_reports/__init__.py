"""EyeReportTokenizer: from a clinic's free-text report to labels and standard text for each eye."""
