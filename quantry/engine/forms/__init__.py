"""What the engine does with each form: one handler for each family of `catalog.forms`."""
