"""Record training data for surrogate models from a simulation, and read it back."""

from amsrecord._record.recorder import Recorder
from amsrecord.errors import AmsrecordWarning, DataError, Error, FileError, LockedError

__version__ = "1.0.0"

__all__ = ["AmsrecordWarning", "DataError", "Error", "FileError", "LockedError", "Recorder"]
