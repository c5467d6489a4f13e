"""The translators, a module to an operator family. Every module here is imported on first use."""
