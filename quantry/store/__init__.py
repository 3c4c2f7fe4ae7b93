"""All that the API and the workers share: records in Redis, and blobs in object storage."""

from redis import Redis

from quantry.settings import Settings
from quantry.store.blobs import Blobs
from quantry.store.jobs import Jobs
from quantry.store.queue import Queue
from quantry.store.records import CONNECTION_OPTIONS
from quantry.store.uploads import Uploads
from quantry.store.workers import Workers


class Store:
    def __init__(self, settings: Settings) -> None:
        self.redis = Redis.from_url(settings.redis_url, **CONNECTION_OPTIONS)
        self.blobs = Blobs(settings.storage_url)
        self.uploads = Uploads(self.redis, self.blobs)
        self.workers = Workers(self.redis, settings.lease_seconds)
        self.jobs = Jobs(self.redis, self.blobs, self.workers)
        self.queue = Queue(self.redis, settings)
