"""The parts of a study: its proposals, its checks and its trials."""
