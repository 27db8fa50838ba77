"""Runs in MLflow: the store, typed records, and writing and reading them."""
