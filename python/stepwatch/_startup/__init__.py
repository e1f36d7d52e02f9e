"""The folder that `stepwatch run` puts on PYTHONPATH."""
