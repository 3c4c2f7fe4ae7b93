"""How the API and the workers are set up: each field is a `QUANTRY_*` variable."""

from contextlib import suppress
from ipaddress import ip_address

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from quantry.errors import InputError
from quantry.schemas.problem import explain


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="QUANTRY_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    redis_url: str = Field(pattern=r"^(rediss?|unix)://")
    storage_url: str
    lease_seconds: float = Field(default=15, ge=1)

    api_key: SecretStr | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    max_upload_bytes: int = Field(default=32 << 30, gt=0)

    devices: str = ""
    concurrency: int = Field(default=1, ge=1)
    job_seconds: float = Field(default=6 * 3600, gt=0)
    job_memory_bytes: int | None = Field(default=None, gt=0)

    def check_exposure(self) -> None:
        """Refuse to offer an open service to other machines."""
        if self.api_key or self.host == "localhost":
            return
        with suppress(ValueError):
            if ip_address(self.host).is_loopback:
                return
        raise InputError(
            "key_required",
            f"Other machines could reach {self.host}. Set QUANTRY_API_KEY, or use 127.0.0.1.",
        )


def load_settings(**overrides: object) -> Settings:
    try:
        return Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        faults = ({**e, "loc": [f"QUANTRY_{e['loc'][0]}".upper()]} for e in error.errors())
        raise InputError("invalid_settings", f"Check the environment. {explain(faults)}") from error
