"""One reader for each set of attribute names that several frameworks share."""
