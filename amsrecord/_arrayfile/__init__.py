"""The public `ArrayFile`."""
