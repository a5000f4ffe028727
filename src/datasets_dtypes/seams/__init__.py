"""Binding the seams at run time. `table` lists their groups, and each group's folder in `adapters` has its own."""
