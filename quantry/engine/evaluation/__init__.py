"""Running and timing finished models on a job's devices."""
