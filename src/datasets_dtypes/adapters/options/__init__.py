"""The format options of datasets and streams: checked, carried along, saved and pickled."""
