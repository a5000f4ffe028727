"""The group `io`: builders, loaders, JSON, exports and pandas change no value."""
