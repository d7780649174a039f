"""The wire front end: OTLP from files and sockets, and back."""
