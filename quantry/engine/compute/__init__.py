"""The machine's resources as the engine uses them: cores, memory and linear algebra."""
