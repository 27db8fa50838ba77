"""From rows to a judgement: intervals, checks, verdicts and the Answer. Nothing here computes a stage or opens MLflow."""
