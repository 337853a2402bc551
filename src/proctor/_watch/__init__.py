"""`proctor watch`: run the tests, and after each save run those that it affects."""
