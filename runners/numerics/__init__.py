"""What the kinds share: the expansion history, threads and checkpoints."""
