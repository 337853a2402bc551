"""The part of proctor that runs inside a test's process.

It uses the standard library and pytest only, and imports its own modules relatively: `boot` loads it under the name
`_proctor_agent` in interpreters where proctor is not installed.
"""
