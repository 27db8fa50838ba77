"""From rows to a judgement: intervals, checks, verdicts and the Answer."""
