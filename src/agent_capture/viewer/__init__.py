"""`agent-capture view`: pages for reviewing issues and saving runs as cases. It needs the extra `view`."""
