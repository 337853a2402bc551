"""How to start PowerShell, and how to forge the torn cache that two of them starting at once can leave."""

from pathlib import Path

PWSH = ["pwsh", "-NoProfile", "-NonInteractive"]
INSTALL = [*PWSH, "-File", Path(__file__).with_name("install.ps1")]
BANNER = r"An error has occurred that was not properly handled"
DONE = "install: done"


def profile_in(cache):
    return Path(cache, "powershell", "StartupProfileData-NonInteractive")


def tear(cache):
    profile = profile_in(cache)
    whole = profile.read_bytes()
    assert b", Version=" in whole, "this PowerShell keeps its start-up profile in another form"
    profile.write_bytes(whole.replace(b", Version=", b",,Version="))
