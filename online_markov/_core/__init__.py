"""What every model shares: compilation, input checks, splines, least squares and `Distribution`."""
