"""`dataloader`: batches for torch that are read whole. Importing these modules imports torch."""
