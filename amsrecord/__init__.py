"""Record training data for surrogate models from a simulation, and read it back."""

from amsrecord._hdf5.arrayfile import ArrayFile
from amsrecord._read.dataset import Dataset, open
from amsrecord._read.stats import Stats
from amsrecord._record.recorder import Recorder
from amsrecord.errors import AmsrecordWarning, DataError, Error, FileError, LockedError

__version__ = "1.0.0"

__all__ = [
    "AmsrecordWarning",
    "ArrayFile",
    "DataError",
    "Dataset",
    "Error",
    "FileError",
    "LockedError",
    "Recorder",
    "Stats",
    "open",
]
