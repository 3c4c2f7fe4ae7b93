"""The readers of the formats in `quantry.catalog.data_formats`, a module for each family."""
