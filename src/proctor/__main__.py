"""`python -m proctor`."""

import sys

from proctor._cli.entry import main

if __name__ == "__main__":
    sys.exit(main())
