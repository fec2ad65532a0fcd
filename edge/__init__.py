"""The appliance: command line, settings, store, scheduling and pipeline."""
