"""The IR's ops, a module to a family."""
