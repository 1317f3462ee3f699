"""The `gpu-hmc` command."""

import signal
import sys

from . import _core


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would not run until it had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main(["gpu-hmc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
