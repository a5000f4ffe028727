from ..behaviour.conftest import _declared_dtypes, fmt, torch  # noqa: F401
