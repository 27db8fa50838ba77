"""Models in MLflow: logging, versions and aliases, loading and serving."""
