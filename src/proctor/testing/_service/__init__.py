"""Servers for tests. `service` is the public face, and each module imports only those after it:

service, registry (with the hooks of pytest and unittest), watchdog, lifecycle, server.
"""
