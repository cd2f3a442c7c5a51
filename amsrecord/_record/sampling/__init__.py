"""Keeping a share of the rows, each with its weight."""
