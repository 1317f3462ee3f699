"""The `gpu-hmc` command.

The launchers that `gpu-hmc cmdstan` writes run this file as a script. That skips the package, whose imports take longer
than most runs.
"""

import importlib
import json
import os
import signal
import sys


def command() -> list[str]:
    """The words with which a launcher starts this command. On Windows a launcher is a copy of pip's executable."""
    executable = sys.argv[0].removesuffix(".exe") + ".exe"
    if sys.platform == "win32" and os.path.isfile(executable):
        return [os.path.abspath(executable)]
    return [sys.executable, "-E", "-S", os.path.abspath(__file__)]


def main() -> int:
    core = importlib.import_module(f"{__package__}._core" if __package__ else "_core")
    # The command handles Ctrl-C itself, and Python's handler would not run until it had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["GPU_HMC_COMMAND"] = json.dumps(command())
    return int(core.main(["gpu-hmc", *sys.argv[1:]]))


if __name__ == "__main__":
    sys.exit(main())
