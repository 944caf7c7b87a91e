"""The installer's refusals. `tests/embedded/test_guide.py` runs its script."""

import tarfile


def test_it_makes_no_secret_for_a_script_that_could_not_work(service, tmp_path):
    def refusal(*flags):
        done = service.run("agent-installer", *flags, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    (settings := tmp_path / "agent.toml").write_text("gpu = 8\n")
    with tarfile.open(artifact := tmp_path / "agent.tar.gz", "w:gz") as archive:
        archive.add(settings, "faultledger-agent/bin/faultledger")

    assert "make agent" in refusal("--artifact", tmp_path / "none")
    assert "is not the agent's artifact" in refusal("--artifact", settings)
    assert "'gpu' is not a key" in refusal("--artifact", artifact, "--config", settings)
    assert "no node can reach http://127.0.0.1" in refusal("--artifact", artifact)
    assert not [each for each in service.http.get("/v1/tokens").json()["items"] if each["name"].startswith("agents-2")]
