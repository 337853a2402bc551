"""Serving a program that calls pytest itself: `pytest --proctor`, an IDE's `pytest.main`, or `coverage run`."""

REPORTS_VARIABLE = "PROCTOR_REPORTS"  # a file through which the lead's reports reach the program that called pytest
