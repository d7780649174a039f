"""`agent-capture serve`: the guard and the records for services in any language, as a hop for their OTLP."""
