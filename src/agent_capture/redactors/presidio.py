"""Names and places, found by Microsoft Presidio."""
