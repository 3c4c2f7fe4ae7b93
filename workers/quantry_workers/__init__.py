"""What takes jobs: a Celery worker, a supervisor for each job, and a child that runs the engine."""
