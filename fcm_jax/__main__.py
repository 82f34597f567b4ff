"""`python -m fcm_jax` is the `fcm` command."""

import sys

from fcm_jax.cli.main import main

sys.exit(main())
