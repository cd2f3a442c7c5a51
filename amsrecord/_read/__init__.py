"""Reading: from a source to rows."""
