"""What the tests share: simulated scans, real peers, and a real node."""
