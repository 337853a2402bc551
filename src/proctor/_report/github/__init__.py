"""What proctor adds under GitHub Actions: groups, annotations and the step summary."""
