"""The machinery that takes a model to its translators. It knows no operator by name."""
