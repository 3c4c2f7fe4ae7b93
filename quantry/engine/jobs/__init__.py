"""The flow of each kind of job, from files to a report."""
