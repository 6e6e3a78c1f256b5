"""The errors that convlet raises on purpose. Each message says where, what, and how to mend it."""


class ConvletError(Exception):
    """Base of every error that convlet raises on purpose."""


class DataError(ConvletError, ValueError):
    """Texts, labels or a data file cannot be used as given."""


class SettingError(ConvletError, ValueError):
    """A parameter or option has a value that cannot work."""


class ModelFileError(ConvletError, ValueError):
    """A model file is missing, foreign, damaged or too new."""


class ConvletWarning(UserWarning):
    """Something that does not stop the work, but may not be what the user meant."""


class TrainingError(ConvletError, RuntimeError):
    """Training could not start or did not converge."""


class CheckFailed(Exception):
    """A command did its work, and found what it was asked to give an exit status for."""
