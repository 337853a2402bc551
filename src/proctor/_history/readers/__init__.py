"""One reader for each format that holds test results."""
