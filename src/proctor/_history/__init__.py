"""The history of test results: where it is kept, what it reads, and what it says."""
