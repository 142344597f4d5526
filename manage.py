#!/usr/bin/env python
"""Django's commands. The same as `headwater manage`."""

import sys

from headwater.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "manage")
    main()
