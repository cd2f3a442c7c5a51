"""The direct engine: appends as ordered `pwrite` calls. See docs/format.md."""
