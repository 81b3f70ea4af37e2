"""The Prefect tasks: a module for each stage, and `runtime` for how they are cached and run."""
