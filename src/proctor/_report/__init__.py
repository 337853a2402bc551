"""Views of a run's summary: for the terminal, as JUnit, for GitHub and as a page. Also the merging of shards."""
