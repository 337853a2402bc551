"""Plain data and pure functions: settings, events, the summary, verdicts."""
