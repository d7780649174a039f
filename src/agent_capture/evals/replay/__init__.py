"""Running a case again: its tools and model are answered from the record, and the new run is judged."""
