"""One Prefect task per stage: read checkpoints, call the library, write a checkpoint."""
