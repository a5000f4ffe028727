"""The group `reading`: the four tensor formats give the declared dtypes."""
