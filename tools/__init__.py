"""Development tools: the pull request builder, upstream's tests, and the version matrix."""
