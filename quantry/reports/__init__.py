"""A report as CI systems and people read it. It needs only the schemas, so the API uses it too."""
