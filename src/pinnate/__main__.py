"""`python -m pinnate` is the `pinnate` command."""

import sys

from .cli import main

sys.exit(main())
