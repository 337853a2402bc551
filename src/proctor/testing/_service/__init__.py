"""Servers for tests. `service` is the public face, and each module imports only those after it:

service, the hooks of pytest and unittest, registry, watchdog, lifecycle, server.
"""
