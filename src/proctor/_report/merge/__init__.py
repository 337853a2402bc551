"""Joining the summaries of shards into the summary of one run."""
