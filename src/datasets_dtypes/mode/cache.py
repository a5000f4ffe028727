"""What keeps the cached results of different modes apart."""

from . import flag


_RELEASE = "declared-5"  # changes whenever a release stores other results

# The seam groups that could not be bound, since results differ without them.
unbound: list[str] = []


def salt(reads_tensors: bool) -> dict[str, str]:
    """The arguments to add to a fingerprint. There are none where the results are stock's."""
    if not (flag.declared() if reads_tensors else flag.writes_exactly() and "writing" not in unbound):
        return {}
    return {"dtypes": " ".join([_RELEASE, *filter(None, [str(flag.mode() or "")]), *unbound])}
