"""Finds the threads and processes that outlive whoever started them."""
