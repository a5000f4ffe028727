"""Casts, JSON and exports that change no value. The flag's `writing` part turns all of them off."""
