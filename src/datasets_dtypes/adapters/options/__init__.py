"""The group `options`: the format options of datasets and streams are checked, carried along, saved and pickled."""
