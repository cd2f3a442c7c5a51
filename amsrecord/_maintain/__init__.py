"""Looking after recordings."""
