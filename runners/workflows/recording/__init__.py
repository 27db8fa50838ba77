"""The listener that records runs as they are executed, and what it says of each."""
