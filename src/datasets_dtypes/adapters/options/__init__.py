"""The format options of a `Dataset`: checked, carried along, saved and pickled."""
