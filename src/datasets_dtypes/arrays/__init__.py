"""Arrow <-> NumPy <-> the frameworks. Nothing here imports `datasets`."""
