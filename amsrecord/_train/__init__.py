"""Training: from a Dataset to batches."""
