"""How tasks are cached and run. Nothing here has a bearing on what a task makes, so no key covers it."""
