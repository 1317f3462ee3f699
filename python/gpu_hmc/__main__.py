"""The `gpu-hmc` command."""

import os
import signal
import sys

from . import _core


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would not run until it had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # As in src/main.rs: outside a desktop session, Mesa's choice of a default adapter only prints errors.
    if os.environ.keys().isdisjoint({"XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME"}):
        os.environ.setdefault("NODEVICE_SELECT", "1")
    return _core.main(["gpu-hmc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
