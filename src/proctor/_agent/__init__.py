"""The part of proctor that runs inside a test's process.

It uses the standard library and pytest only. Its imports are relative, because `boot` loads proctor's folder under the
name `_proctor`, also in interpreters where proctor is not installed.
"""
