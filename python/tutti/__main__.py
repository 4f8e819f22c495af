"""The `tutti` command."""

import os
import signal
import sys

from tutti import PREFIX


def main() -> None:
    # Python ignores these, and the ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PREFIX / "bin" / "tutti", ["tutti", *sys.argv[1:]])


if __name__ == "__main__":
    main()
