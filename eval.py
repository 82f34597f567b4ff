"""The same as `fcm eval`."""

import sys

from fcm_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
