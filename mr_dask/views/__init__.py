"""Plans, progress and results, drawn for terminals, browsers and notebooks."""
