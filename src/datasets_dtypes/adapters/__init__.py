"""What the seams call: the code that works on the datasets, streams, builders and writers of `datasets`."""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
