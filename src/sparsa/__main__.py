"""`python -m sparsa`, which is the `sparsa` command."""

import sys

from sparsa.cli import main

if __name__ == "__main__":
    sys.exit(main())
