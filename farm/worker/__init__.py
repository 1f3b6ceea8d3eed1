"""A worker: a supervisor, and the Celery workers that it keeps running, one for each lane."""
