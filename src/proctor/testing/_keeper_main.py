"""Starts a service's keeper in an interpreter that has no site-packages: `python -I -S THIS_FILE IN_FD OUT_FD`."""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.abspath(os.path.join(__file__, "..", "..", "..")))
    from proctor.testing._keeper import main

    main(int(sys.argv[1]), int(sys.argv[2]))
