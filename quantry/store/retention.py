"""Deleting what is old. Nothing that an unfinished job needs is ever old."""

from datetime import timedelta

from redis import Redis

from quantry.store.records import Changes, due, key, milliseconds, now, projects


def expire(redis: Redis, age: timedelta) -> int:
    """Delete the jobs that ended, and the uploads last used, that long ago, and count them."""
    change, cutoff, deleted = Changes(redis), now(redis) - age, 0
    for project in projects(redis):
        while ids := due(redis, key(project, "ended"), cutoff):
            deleted += sum(change("delete_job", project, id) is not None for id in ids)
        # An upload that is kept counts as used now, so each round comes to others.
        while uploads := due(redis, key(project, "used"), cutoff):
            for upload in uploads:
                kind, id = upload.split(":")
                outcome, _ = change("delete_upload", project, kind, id, milliseconds(cutoff))
                deleted += outcome == "deleted"
    return deleted
