"""How well a model does, with intervals: for `evaluate`, `validation` and the console alike."""
