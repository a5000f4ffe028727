"""Make Hugging Face `datasets` return the dtypes that its features declare.

Installing the package is enough. These functions are for where its import hook cannot run, and for the migration.
"""

from typing import TYPE_CHECKING, Any

from .activation import Status, install, status, uninstall


if TYPE_CHECKING:
    from .auditing.report import Report

__all__ = ["Status", "audit", "install", "status", "uninstall"]


def audit(dataset: Any, format: str | None = None, *, split: str | None = None, limit: int | None = None) -> "Report":
    """Report how legacy dtypes and declared dtypes differ on a dataset, a stream, or a dict of either.

    `format` defaults to the dataset's own tensor format, or else numpy. `limit` is the most rows to read of a split.
    """
    from .auditing.scan import scan  # late, so that importing this package does not import `datasets`

    return scan(dataset, format, split, limit)
