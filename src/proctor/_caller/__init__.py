"""Serving a program that calls pytest itself: `pytest --proctor`, an IDE's `pytest.main`, or `coverage run`."""
