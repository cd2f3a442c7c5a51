"""Descriptors, locks and drafts: POSIX, with no knowledge of HDF5."""
