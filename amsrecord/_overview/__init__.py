"""The overview page: counting, and drawing the counts."""
