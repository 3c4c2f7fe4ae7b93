"""Saves a data folder for later releases to open: `python -m tests.saved.save NAME`.

Run it when a stored form gets a new version. A folder that a release has had never changes.
"""

import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import httpx
from redis import Redis
from redis.connection import Encoder, PythonRespSerializer

from quantry import Client
from quantry.store.keys import KEYS, Keys, hash_of
from quantry.store.records import CONNECTION_OPTIONS
from tests.harness import serving, until
from tests.small_models import write_all

KEY, REVOKED_KEY, PROJECT = "saved-key", "revoked-key", "acme"


def make_keys(redis):
    for known in (KEY, REVOKED_KEY):
        made = hash_of(Keys(redis).create(PROJECT, name=known)[1].encode())
        redis.hset(KEYS, hash_of(known.encode()), redis.hget(KEYS, made))
        redis.hdel(KEYS, made)
    Keys(redis).revoke(REVOKED_KEY)


def make_jobs(client, files):
    """One of each kind, and of each status that outlasts a restart."""
    model, candidate = (client.upload("model", path).id for path in (files.model, files.external))
    data, misfit = (client.upload("dataset", path).id for path in (files.data, files.misfit))
    given = {"model": model, "dataset": data}
    int8 = given | {"recipe": {"scheme": "int8"}}
    for name, request in {
        "quantized": int8 | {"tags": {"branch": "main"}},
        "reused": int8,
        "searched": given | {"recipe": {"goal": "size"}},
        "profiled": given | {"kind": "profile"},
        "compared": given | {"kind": "compare", "candidate": candidate},
        "partitioned": {"kind": "partition", "model": model, "ops": ["Relu"], "runnable": True},
        "tested": {"kind": "conformance", "seeds": 1, "devices": ["cpu"]},
        "failed": int8 | {"dataset": misfit},
    }.items():
        client.wait(client.submit(request | {"name": name}).id)
    waiting = int8 | {"devices": ["openvino"]}
    canceled = client.submit(waiting | {"name": "canceled", "webhook": "http://127.0.0.1:1/"})
    client.cancel(canceled.id)
    until(lambda: client.job(canceled.id).delivery.attempts)
    client.submit(waiting | {"name": "queued"})


def answers(api):
    """What the service says of all that it keeps, by route."""
    said = {name: api.get(name).json() for name in ("models", "datasets", "profiles", "jobs")}
    for job in said["jobs"]["items"]:
        del job["waiting_for"]  # it depends on the live workers
        del job["delivery"]  # and this goes on
        if job["status"] == "succeeded":
            said[f"jobs/{job['id']}/report"] = api.get(f"jobs/{job['id']}/report").json()
    return said


def commands(redis):
    """Those that make each key again. Redis's own snapshots do not open in older servers."""
    for key in sorted(redis.keys("quantry:*")):
        if key.startswith(("quantry:workers", "quantry:wake")) or redis.ttl(key) >= 0:
            continue
        match redis.type(key):
            case "string":
                yield "SET", key, redis.get(key)
            case "hash":
                yield "HSET", key, *sum(redis.hgetall(key).items(), ())
            case "set":
                yield "SADD", key, *sorted(redis.smembers(key))
            case "zset":
                for member, score in redis.zrange(key, 0, -1, withscores=True):
                    yield "ZADD", key, score, member
            case "stream":
                for id, fields in redis.xrange(key):
                    yield "XADD", key, id, *sum(fields.items(), ())


def save(target, scratch):
    def anonymous(text):
        return str(text).replace(f"{socket.gethostname()}-", "host-")

    hooks = {"QUANTRY_WEBHOOK_URLS": "http://127.0.0.1:1", "QUANTRY_WEBHOOK_SECRET": "A" * 32}
    with serving(scratch / "data", QUANTRY_DEVICES="cpu", **hooks) as served:
        redis = Redis.from_url(served.stores()["QUANTRY_REDIS_URL"], **CONNECTION_OPTIONS)
        make_keys(redis)
        with Client(served.url, KEY) as client:
            make_jobs(client, write_all(scratch))
        api = httpx.Client(base_url=f"{served.url}/v1", headers={"Authorization": f"Bearer {KEY}"})
        (target / "data" / "redis").mkdir(parents=True)
        (target / "answers.json").write_text(anonymous(json.dumps(answers(api))) + "\n")
        packer = PythonRespSerializer(1 << 20, Encoder("utf-8", "strict", False).encode)
        with (target / "data" / "redis" / "appendonly.aof").open("wb") as file:
            for command in commands(redis):
                file.writelines(packer.pack(*map(anonymous, command)))
    shutil.copytree(scratch / "data" / "storage" / PROJECT, target / "data" / "storage" / PROJECT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        save(Path(__file__).parent / sys.argv[1], Path(folder))
