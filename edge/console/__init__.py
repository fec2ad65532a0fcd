"""The pages that the node serves, with /healthz and /metrics."""
