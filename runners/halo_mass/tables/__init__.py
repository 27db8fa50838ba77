"""The tables of a run and of a prediction, as plain functions of arrays."""
