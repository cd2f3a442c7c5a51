"""Recording: from the arguments of `append` to committed rows."""
