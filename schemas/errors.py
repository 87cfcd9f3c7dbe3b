"""Failures that users can act on. Each carries the command line's exit code."""


class ClicktideError(Exception):
    """The job failed. The message says why, in plain words."""

    exit_code = 1


class InputError(ClicktideError):
    """The config or the logs cannot be used. The message names file, column and cause."""

    exit_code = 2


class RefusedError(ClicktideError):
    """A gate refused the data or a model."""

    exit_code = 3


class LockedError(ClicktideError):
    """Another run holds the output folder."""

    exit_code = 4
