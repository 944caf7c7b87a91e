"""The installer's refusals, and its secret. `tests/embedded/test_guide.py` runs its script."""

import json
import subprocess
import tarfile
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import trustme

from faultledger.embedded.process import FAULTLEDGER
from tests.support import clean_environment


def with_public_url(service, folder, url, **more):
    """The variables for a data folder of `up`. Only the script names `url`."""
    connection = {"api_url": service.api_url, "token": service.token, "public_url": url, **more}
    (folder / "connection.json").write_text(json.dumps(connection))
    return {"FAULTLEDGER_URL": "", "FAULTLEDGER_DATA_DIR": str(folder)}


def an_artifact(folder):
    with tarfile.open(artifact := folder / "agent.tar.gz", "w:gz") as archive:
        archive.add(__file__, "faultledger-agent/bin/faultledger")
    return artifact


def test_it_makes_no_secret_for_a_script_that_could_not_work(service, tmp_path):
    def refusal(*flags, env=None):
        done = service.run("agent-installer", *flags, env=env, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    (settings := tmp_path / "agent.toml").write_text("gpu = 8\n")
    artifact = an_artifact(tmp_path)

    assert "make agent" in refusal("--artifact", tmp_path / "none")
    assert "is not the agent's artifact" in refusal("--artifact", settings)
    assert "'gpu' is not a key" in refusal("--artifact", artifact, "--config", settings)
    assert "no node can reach http://127.0.0.1" in refusal("--artifact", artifact)
    assert "has no TLS" in refusal("--artifact", artifact, env=with_public_url(service, tmp_path, "http://head:8470"))
    names = [each["name"] for each in service.http.get("/v1/tokens").json()["items"] if each["cluster"] == "default"]
    assert not [name for name in names if name.startswith("agents-2")]


def test_a_script_is_private_holds_no_key_and_enrols_for_a_day(service, cluster, tmp_path):
    def expiries():
        tokens = service.http.get("/v1/tokens").json()["items"]
        return [each.get("expires") for each in tokens if each["cluster"] == cluster.name]

    authority = trustme.CA()
    (both := tmp_path / "both.pem").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    env = with_public_url(service, tmp_path, "https://head:8470", ca_file=str(both))
    words = ["agent-installer", "--artifact", an_artifact(tmp_path), "--cluster", cluster.name]
    with (script := tmp_path / "install.sh").open("w") as file:
        script.chmod(0o644)
        subprocess.run([*FAULTLEDGER, *words], env=clean_environment(env), stdout=file, check=True)
    assert script.stat().st_mode & 0o777 == 0o600
    assert b64decode(script.read_text().split("etc/ca.pem <<")[1].split("END OF FILE")[1]) == authority.cert_pem.bytes()
    [expires] = expiries()
    assert round((datetime.fromisoformat(expires) - datetime.now(UTC)) / timedelta(hours=1)) == 24
    service.run(*words, "--expires", "never", env=env)
    assert set(expiries()) == {expires, None}
