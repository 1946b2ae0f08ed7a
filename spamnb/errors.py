"""Failures that a user can act on. The command line prints them without a traceback."""


class SpamnbError(Exception):
    """The base of every error that spamnb raises on purpose."""


class InputError(SpamnbError, ValueError):
    """A source, table, label or setting cannot be used as given."""


class ModelError(SpamnbError):
    """A model file is missing, damaged, locked, too new, or of another kind."""


class CorruptionError(ModelError):
    """A model's stored data is damaged."""


class UnavailableError(ModelError):
    """A model's database server cannot be reached. The same call may succeed later."""
