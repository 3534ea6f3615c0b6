"""Starts the command. It lies outside the package, during whose import Ctrl-C would end with a
traceback."""

import signal
import sys


def main() -> int:
    # A background job ignores Ctrl-C.
    interruptible = signal.getsignal(signal.SIGINT) is not signal.SIG_IGN
    if interruptible:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from shapeprop import cli, interruption
    except ImportError as error:
        print(f"shapeprop: error: {error}", file=sys.stderr)
        return 2
    if interruptible:
        interruption.exit_on_interrupt()
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
