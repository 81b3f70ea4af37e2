"""Starting Prefect, the deployments and the crash automation."""
