"""Reads and checks options: from the command line, the settings file, its profiles and its plans."""
