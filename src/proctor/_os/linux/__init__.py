"""The back end for Linux. It needs nothing but /proc and the C library."""
