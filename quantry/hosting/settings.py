"""How the API and the workers are set up: each field is a `QUANTRY_*` variable."""

import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from quantry.errors import InputError
from quantry.hosting.user_cache import user_cache
from quantry.hosting.webhook_urls import parse_url
from quantry.schemas.problem import explain


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


_List = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    """The settings of a role, which docs/operations.md explains one by one.

    The default limits and times are judgements for a small team's service, and are not tuned.
    """

    model_config = SettingsConfigDict(
        env_prefix="QUANTRY_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    redis_url: str = Field(pattern=r"^(rediss?|unix)://")
    storage_url: str
    lease_seconds: float = Field(default=15, ge=1)
    log_format: Annotated[Literal["json", "text"] | None, BeforeValidator(_lower)] = None
    log_level: Annotated[Literal["debug", "info", "warning"], BeforeValidator(_lower)] = "info"

    api_key: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    max_upload_bytes: int = Field(default=32 << 30, gt=0)
    max_queued_jobs: int = Field(default=10_000, gt=0)
    max_requests_per_minute: int = Field(default=60_000, gt=0)
    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    cors_origins: _List = ()
    webhook_urls: _List = ()
    webhook_secret: SecretStr | None = Field(default=None, validate_default=True)

    devices: str = ""
    concurrency: int = Field(default=1, ge=1)
    checkpoint_bytes: int = Field(default=4 << 30, ge=0)
    job_seconds: float = Field(default=6 * 3600, gt=0)
    job_memory_bytes: int | None = Field(default=None, gt=0)
    stall_seconds: float = Field(default=300, gt=0)
    outage_seconds: float = Field(default=120, ge=0)
    device_wait_seconds: float = Field(default=300, ge=1)
    drain_seconds: float = Field(default=5, ge=0)
    cache_dir: Path = Field(default_factory=lambda: user_cache() / "worker")
    cache_bytes: int = Field(default=10 << 30, ge=0)

    @field_validator("redis_url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        try:
            urlsplit(url).port  # noqa: B018  (reading it checks it)
        except ValueError:  # whose message would quote a part of the password
            raise ValueError("its port is no number; write a / in a password as %2F") from None
        return url

    @field_validator("cors_origins")
    @classmethod
    def _as_browsers_send_them(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        urls = {origin: parse_url(origin) for origin in origins if origin != "*"}
        if any(url.raw_path != b"/" for url in urls.values()):
            raise ValueError("an origin has no path, as in https://dashboard.example.com")
        spelled = {given: f"{url.scheme}://{url.netloc.decode()}" for given, url in urls.items()}
        return tuple(spelled.get(origin, origin) for origin in origins)

    @field_validator("webhook_urls")
    @classmethod
    def _are_urls(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(parse_url(url)) for url in urls)

    @field_validator("webhook_secret")
    @classmethod
    def _can_sign(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        given = secret.get_secret_value().strip() if secret else ""
        needed = given or info.data.get("webhook_urls")
        if needed and not re.fullmatch("(whsec_)?([A-Za-z0-9+/]{4}){8,}(.{2}==|.{3}=)?", given):
            raise ValueError("webhooks need one, such as `whsec_$(openssl rand -base64 32)`")
        return SecretStr(given) if given else None


def is_loopback(host: str) -> bool:
    """Return whether a host name or an address can only mean this machine."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def load_settings(**overrides: object) -> Settings:
    """Read the settings from the environment, or raise an InputError that names the variable."""
    try:
        return Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        faults = ({**e, "loc": [f"QUANTRY_{e['loc'][0]}".upper()]} for e in error.errors())
        raise InputError("invalid_settings", f"Check the environment. {explain(faults)}") from error
