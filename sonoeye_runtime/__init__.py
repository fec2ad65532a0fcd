"""The medicine and the maths: categories, bundles, the per-eye decision and its wording."""
