"""The operator and target tables: plain data, light enough for the API to import."""
