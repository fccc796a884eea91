"""The package's exceptions."""


class Error(Exception):
    """The base of Smelt's exceptions."""


class BundleError(Error):
    """A bundle is missing, damaged, too new, or compiled for a processor that is not this one."""


class InputError(Error, ValueError):
    """An input is missing, unknown, or of a type or shape that the model does not take."""


class RunError(Error, RuntimeError):
    """A model stopped on its data, such as an index out of range."""
