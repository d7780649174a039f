"""Records as the cases of an eval dataset."""
