"""The stages after the encoder: prototypes, prompts, AttnMIL and thresholds."""
