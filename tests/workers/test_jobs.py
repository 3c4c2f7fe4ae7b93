"""Whole jobs on the real service."""

import httpx
import numpy as np
import onnxruntime as ort

from tests.harness import gone, until
from tests.small_models import submit


def test_the_downloaded_model_is_the_one_reported(service, client, small):
    job = client.wait(submit(client, small.model, small.data, reuse=False).id)
    assert (job.status, job.verdict, job.progress) == ("succeeded", "passed", 1)
    report = client.report(job)
    model = httpx.get(f"{service.url}/v1/jobs/{job.id}/model").content
    assert len(model) == report.size.bytes == job.artifact("model.onnx").size
    # One sample a run, as the report measures: a run-time range depends on the whole batch.
    unseen = np.random.default_rng(7).normal(size=(500, 1, 64)).astype(np.float32)
    exact, got = (
        np.array([session.run(None, {"x": x})[0] for x in unseen])
        for session in map(ort.InferenceSession, (small.model, model))
    )
    sqnr_db = 10 * np.log10((exact**2).sum() / ((exact - got) ** 2).sum())
    assert abs(sqnr_db - report.outputs[0].sqnr_db) < 1.5

    missing = httpx.get(f"{service.url}/v1/jobs/{job.id}/artifacts/other")
    assert missing.status_code == 404 and "model.onnx" in missing.json()["detail"]
    assert list(service.data.glob(f"storage/*/jobs/{job.id}/*/model.onnx"))
    client.delete_job(job.id)
    assert not list(service.data.glob(f"storage/*/jobs/{job.id}"))


def test_a_profile_job_registers_what_it_made(service, client, small):
    job = client.wait(submit(client, small.model, small.data, kind="profile").id)
    assert job.profile in [profile.id for profile in client.uploads("profile")]
    routes = (f"profiles/{job.profile}/content", f"jobs/{job.id}/artifacts/profile.json")
    registered, artifact = (httpx.get(f"{service.url}/v1/{route}").json() for route in routes)
    assert registered == artifact
    assert registered["fingerprint"] == client.report(job).fingerprint


def test_bad_data_fails_at_the_first_attempt(client, small):
    job = client.wait(submit(client, small.model, small.misfit).id)
    assert (job.status, job.error.fault, job.attempt) == ("failed", "input", 1)
    assert "Traceback" not in job.error.message


def test_cancel_stops_the_engine_and_clears_its_files(service, client, small):
    job = submit(client, small.endless, small.data)
    engine = service.engine()
    (folder,) = service.data.glob(f"tmp/worker/*{job.id}*")
    assert client.cancel(job.id).status == "canceled"
    until(lambda: gone(engine), 10)
    until(lambda: not folder.exists(), 10)
