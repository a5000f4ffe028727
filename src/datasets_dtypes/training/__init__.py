"""`dataloader` and `collator`. Only `loader` and `sources` import torch."""
