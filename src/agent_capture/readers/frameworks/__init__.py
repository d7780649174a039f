"""Where each framework departs from its vocabulary."""
