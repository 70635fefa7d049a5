"""`python -m narrowgate`."""

import sys

from narrowgate.api.cli import main

sys.exit(main())
