"""JSON, exports and pandas, with no value changed. The flag's `writing` part turns all of them off."""
