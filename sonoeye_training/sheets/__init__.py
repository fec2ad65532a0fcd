"""Tables as people keep them, in CSV or .xlsx: read as they were meant, or refused by name."""
