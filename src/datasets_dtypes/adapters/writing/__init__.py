"""The group `writing`: `map`, `from_dict`, joins and the steps of streams change no value."""
