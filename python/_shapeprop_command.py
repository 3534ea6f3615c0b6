"""Starts the command. It lies outside the package, whose import of torch takes seconds in which
Ctrl-C would end with a traceback."""

import signal
import sys


def main() -> int:
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from shapeprop import cli
    except ImportError as error:
        print(f"shapeprop: error: {error}", file=sys.stderr)
        return 2
    signal.signal(signal.SIGINT, handler)
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
