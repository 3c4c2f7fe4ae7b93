"""API keys. Only their hashes are kept: a key is 256 random bits, so a quick hash is enough."""

import base64
import hashlib
import re
import secrets
import time
from typing import cast

from redis import Redis

from quantry.errors import InputError
from quantry.schemas.access import Key
from quantry.schemas.devices import check_agent_name
from quantry.store.records import now

KEYS = "quantry:keys"
"""The keys' records by hash. Revoked ones stay, so that the service never opens again."""
TRUSTED_SECONDS = 0.1
"""How long an API may cache a key's record. A change waits as long, and then holds for all.

It is a judgement, not tuned: a busy API saves most reads, and nobody notices the wait.
"""

_WEBHOOK_SECRETS = "quantry:webhook-secrets"
# A project's name is part of keys in Redis, and a folder in storage that may ignore case.
_PROJECT = re.compile("[a-z0-9][a-z0-9_-]{0,62}")


def hash_of(secret: bytes) -> str:
    """Return the hash under which a key's record is stored."""
    return hashlib.sha256(secret).hexdigest()


def _check_name(project: str) -> None:
    if not _PROJECT.fullmatch(project):
        raise InputError(
            "invalid_project",
            f"{project!r} cannot name a project. Use up to 63 lower-case letters, digits, "
            "- and _, with a letter or a digit first.",
        )


class Keys:
    """Makes, lists and revokes API keys, and keeps each project's webhook secret."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def create(
        self,
        project: str,
        *,
        read_only: bool = False,
        agent: str | None = None,
        name: str | None = None,
    ) -> tuple[Key, str]:
        """Make a key, and return its record and the key itself, which cannot be had again."""
        _check_name(project)
        if agent is not None:
            check_agent_name(agent)
        secret = f"qk_{secrets.token_hex(32)}"
        key = Key(
            id=f"key_{secrets.token_hex(6)}",
            project=project,
            # So an API of a release that knows no agents lets it change nothing.
            read_only=read_only or agent is not None,
            agent=agent,
            name=name,
            created_at=now(self._redis),
        )
        self._save(hash_of(secret.encode()), key)
        return key, secret

    def all(self) -> list[Key]:
        """Return every key's record, oldest first, including those that are revoked."""
        return sorted(self._by_hash().values(), key=lambda key: key.created_at)

    def revoke(self, id_or_key: str) -> Key:
        for hashed, key in self._by_hash().items():
            if key.id == id_or_key or hashed == hash_of(id_or_key.encode(errors="replace")):
                key.revoked_at = key.revoked_at or now(self._redis)
                self._save(hashed, key)
                return key
        raise InputError(
            "unknown_key", "There is no such key. `quantry keys list` gives their ids."
        )

    def webhook_secret(self, project: str, *, rotate: bool = False) -> str:
        """Return the secret that signs a project's webhooks, which is made at first use.

        It is random, and not derived from the service's, which some receivers hold.
        """
        _check_name(project)
        fresh = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        (self._redis.hset if rotate else self._redis.hsetnx)(_WEBHOOK_SECRETS, project, fresh)
        return cast(str, self._redis.hget(_WEBHOOK_SECRETS, project))

    def _save(self, hashed: str, key: Key) -> None:
        self._redis.hset(KEYS, hashed, key.model_dump_json())
        time.sleep(TRUSTED_SECONDS)

    def _by_hash(self) -> dict[str, Key]:
        records = cast(dict[str, str], self._redis.hgetall(KEYS))
        return {hashed: Key.model_validate_json(record) for hashed, record in records.items()}
