"""The AMS file format, and what amsrecord adds to it."""
