"""Benchmarks and the fault script. Run each from the checkout, as in `python -m benchmarks.trainers --help`."""
