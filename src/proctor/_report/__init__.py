"""Views of a summary of a run: the console, JUnit, GitHub Actions and HTML."""
