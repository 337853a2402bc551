"""What proctor keeps on disk: run directories, the journal and durations."""
