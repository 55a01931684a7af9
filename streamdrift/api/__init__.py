"""What notebooks and scripts call. The package itself exports all of it."""
