"""The script that a keeper is started with: `python -I -S keeper_main.py LINE`."""

import os
import sys

if __name__ == "__main__":
    # An empty stand-in for the package, whose own folder may have any name and whose neighbours are not wanted.
    package = sys.modules["_proctor"] = type(sys)("_proctor")
    package.__path__ = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]
    __import__("_proctor._os.keeper")
    sys.modules["_proctor._os.keeper"].main(int(sys.argv[1]))
