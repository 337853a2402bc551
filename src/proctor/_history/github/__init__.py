"""Sweeps test results out of GitHub Actions."""
