"""The same as `fcm train`."""

import sys

from fcm_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
