"""Where release 0.1.0 kept its code. Only what its pickles name is left."""
