"""How each family of metrics is computed. The metrics are rows of `quantry.catalog.metrics`."""
