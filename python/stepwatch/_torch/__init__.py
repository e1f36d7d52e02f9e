"""The workings of `stepwatch.torch`, which the trainers' adapters share."""
