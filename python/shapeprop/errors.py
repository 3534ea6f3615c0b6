"""What shapeprop raises and warns."""


class Error(Exception):
    """The base of every error that shapeprop raises on purpose."""


class UsageError(Error, ValueError):
    """A spec, an option or a file is at fault. The command line exits with status 2."""


class ModelError(Error, RuntimeError):
    """The model cannot do what was asked. The command line exits with status 1."""


class ShapeWarning(UserWarning):
    """The job was done, but not quite as asked."""
