"""The agents of each project. One stays listed, online or not, until somebody removes it."""

from datetime import datetime, timedelta
from typing import cast

from redis import Redis

from quantry.catalog.devices import AGENT_PREFIX
from quantry.schemas.agent import Agent, Announcement
from quantry.schemas.devices import check_agent_name
from quantry.schemas.measurements import Device
from quantry.store.records import Conflict, NotFound, key, now

# Judgements: an agent calls every two seconds, and a list of them all stays short.
_ONLINE_FOR, _MOST_AGENTS = timedelta(seconds=8), 1000


class Agents:
    """Records what agents announce."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def announce(self, project: str, name: str, said: Announcement) -> Agent:
        """Note that an agent is alive."""
        check_agent_name(name)
        records, instances = key(project, "agents"), key(project, "agents", "instances")
        if not self._redis.hexists(records, name) and self._redis.hlen(records) >= _MOST_AGENTS:
            message = f"The project has {_MOST_AGENTS:,} agents, the limit. Delete some first."
            raise Conflict("too_many_agents", message)
        (self._redis.hset if said.first else self._redis.hsetnx)(instances, name, said.instance)
        self.require_instance(project, name, said.instance)
        agent = Agent(
            name=name,
            device=AGENT_PREFIX + name,
            hardware=Device(name=AGENT_PREFIX + name, **said.hardware.model_dump()),
            cores=said.cores,
            online=True,
            seen_at=now(self._redis),
        )
        self._redis.hset(records, name, agent.model_dump_json())
        return agent

    def require_instance(self, project: str, name: str, instance: str) -> None:
        """Two machines under one name would pass their results off as one's."""
        if self._redis.hget(key(project, "agents", "instances"), name) not in (None, instance):
            message = f"Another agent has started as {name!r}. Give each machine a name of its own."
            raise Conflict("agent_replaced", message)

    def all(self, project: str) -> list[Agent]:
        """Return the project's agents, by name."""
        records = cast(dict[str, str], self._redis.hgetall(key(project, "agents")))
        moment = now(self._redis)
        return [_read(records[name], moment) for name in sorted(records)]

    def find(self, project: str, device: str) -> Agent | None:
        """Return the agent that is this device, if the project has it."""
        record = self._redis.hget(key(project, "agents"), device.removeprefix(AGENT_PREFIX))
        return _read(cast(str, record), now(self._redis)) if record else None

    def delete(self, project: str, name: str) -> None:
        """Take an agent off the list. One that still runs lists itself again."""
        self._redis.hdel(key(project, "agents", "instances"), name)
        if not self._redis.hdel(key(project, "agents"), name):
            raise NotFound("agent", name)


def _read(record: str, moment: datetime) -> Agent:
    agent = Agent.model_validate_json(record)
    agent.online = moment - agent.seen_at < _ONLINE_FOR
    return agent
