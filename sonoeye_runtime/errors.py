"""The errors that a user can mend. Commands print their text, and no traceback."""


class SonoEyeError(Exception):
    exit_status = 1


class WrongCallError(SonoEyeError):
    """A wrong argument, or wrong settings."""

    exit_status = 2
