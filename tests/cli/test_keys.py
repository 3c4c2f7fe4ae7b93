import json
import os
import subprocess

import httpx
import pytest

from tests.harness import QUANTRY, serving


def keys(*arguments, **variables):
    command = [*QUANTRY, "keys", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.slow
def test_keys_are_made_listed_and_revoked(store, redis_url):
    made = keys(
        "create", "--project", "acme", "--read-only", "--name", "[b]ci", QUANTRY_REDIS_URL=redis_url
    )
    (key,) = store.keys.all()
    assert (key.project, key.read_only) == ("acme", True) and made.stdout.startswith("qk_")
    assert keys("revoke", made.stdout, QUANTRY_REDIS_URL=redis_url).returncode == 0
    listed = keys("list", QUANTRY_REDIS_URL=redis_url).stdout
    assert all(word in listed for word in (key.id, "revoked", "[b]ci")) and "qk_" not in listed
    secret = keys("webhook-secret", "--project", "acme", QUANTRY_REDIS_URL=redis_url).stdout
    assert secret == store.keys.webhook_secret("acme") + "\n"


@pytest.mark.slow
def test_each_mistake_is_named(store, redis_url, tmp_path):
    for arguments, url, status, code in [
        (["create", "--project", "../a"], redis_url, 2, "invalid_project"),
        (["revoke", "key_00"], redis_url, 2, "unknown_key"),
        (["create", "--data", tmp_path], "", 2, "bad_data_folder"),
        (["list"], "localhost", 2, "invalid_settings"),
        (["list"], f"unix://{tmp_path}/no.sock", 3, "redis_unavailable"),
    ]:
        done = keys(*arguments, QUANTRY_REDIS_URL=url)
        assert done.returncode == status and code in done.stderr
    assert store.keys.all() == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["data", "long" * 30])
def test_a_data_folder_will_do_whether_or_not_it_is_served(tmp_path, name):
    data = tmp_path / name
    with serving(data, QUANTRY_DEVICES="cpu") as served:
        secret = keys("create", "--project", "acme", "--data", data).stdout.strip()
        assert httpx.get(f"{served.url}/v1/access").status_code == 401
        access = httpx.get(f"{served.url}/v1/access", headers={"Authorization": f"Bearer {secret}"})
        assert access.json()["project"] == "acme"
    assert keys("revoke", secret, "--data", data).returncode == 0
    (key,) = json.loads(keys("list", "--json", "--data", data).stdout)
    assert key["revoked_at"]
