"""HDF5 files, with no knowledge of AMS."""
