"""Pickles of release 0.1.0 name `Checked` in this module."""

from ..adapters.options.format_state import Checked


__all__ = ["Checked"]
