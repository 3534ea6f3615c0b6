"""Starts the command. It lies outside the package, whose import of torch takes seconds in which
Ctrl-C would end with a traceback."""

import signal
import sys


def main() -> int:
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    from shapeprop import cli

    signal.signal(signal.SIGINT, handler)
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
