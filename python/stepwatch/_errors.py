class Error(RuntimeError):
    """A query that failed, or something that a run opened with `strict=True` could not record."""

    __module__ = "stepwatch"
