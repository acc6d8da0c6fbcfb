"""How a command ends: a user's mistake is a line and an exit status, never a traceback."""

import sys
from collections.abc import Callable

from droid_data.commands.text import printable
from droid_data.errors import DataError


def exit_status(
    program: str, work: Callable[[], int | None], *errors: type[Exception], interrupted: str = "interrupted"
) -> int:
    """Do `work`. `errors` are the classes, beyond DataError and OSError, whose messages are written for the user."""
    mistakes: tuple[type[Exception], ...] = (DataError, OSError, *errors)
    try:
        return work() or 0
    except KeyboardInterrupt:
        print(f"{program}: {interrupted}", file=sys.stderr)
        return 130
    except mistakes as error:
        print(f"{program}: {printable(error)}", file=sys.stderr)
        return 2
