"""Beside the driver: connects to a cluster or starts one, and hands it attempts."""
