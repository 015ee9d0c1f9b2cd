"""`python -m driftline_service` is the `driftline` command."""

import sys

from driftline_service.cli import main

sys.exit(main())
