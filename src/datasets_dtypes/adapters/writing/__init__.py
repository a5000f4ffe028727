"""The ways into a dataset. Each makes one `Job`, which its writer carries out."""
