"""What every layer shares: errors, sizes, settings, and what user code sees."""
