"""All that the API and the workers share: records in Redis, and blobs in object storage."""

from redis import Redis

from quantry.hosting.settings import Settings
from quantry.store.agents import Agents
from quantry.store.blobs import Blobs
from quantry.store.calls import Calls
from quantry.store.jobs import Jobs
from quantry.store.keys import Keys
from quantry.store.outbox import Outbox
from quantry.store.partial_uploads import PartialUploads
from quantry.store.probe import Probe
from quantry.store.queue import Queue
from quantry.store.records import CONNECTION_OPTIONS
from quantry.store.results import Results
from quantry.store.trash import Trash
from quantry.store.uploads import Uploads
from quantry.store.workers import Workers


class Store:
    """One connection to Redis and one to the storage, with an accessor for each kind of record."""

    def __init__(self, settings: Settings) -> None:
        self.redis = Redis.from_url(settings.redis_url, **CONNECTION_OPTIONS)
        self.blobs = Blobs(settings.storage_url)
        self.trash = Trash(self.redis, self.blobs)
        self.uploads = Uploads(self.redis, self.blobs, self.trash)
        self.workers = Workers(self.redis, settings.lease_seconds)
        self.agents = Agents(self.redis)
        self.calls = Calls(self.redis)
        results = Results(self.redis, self.blobs, self.uploads)
        self.jobs = Jobs(
            self.redis,
            self.uploads,
            self.workers,
            self.agents,
            self.trash,
            results,
            settings.max_queued_jobs,
        )
        self.queue = Queue(self.redis, results, self.workers, settings)
        self.partial_uploads = PartialUploads(self.blobs, self.trash)
        self.probe = Probe(self.redis, self.blobs)
        self.outbox = Outbox(self.redis)
        self.keys = Keys(self.redis)
