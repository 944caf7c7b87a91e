"""`up`'s flags for a real cluster, and its own certificates."""

import ssl
import stat
from datetime import UTC, datetime, timedelta

import pytest

from faultledger.embedded.certificates import own_identity
from faultledger.embedded.folder import DataFolder
from faultledger.embedded.options import UpOptions, read_changes
from faultledger.errors import UserError


def asked(earlier=None, **flags):
    given = dict.fromkeys(("host", "name", "cert", "key", "apply", "page")) | flags
    return (earlier or UpOptions()).changed(read_changes(**given))


@pytest.mark.parametrize(
    ("flags", "local", "public"),
    [
        ({}, "http://127.0.0.1:8470", "http://127.0.0.1:8470"),
        ({"host": "localhost"}, "http://127.0.0.1:8470", "http://127.0.0.1:8470"),
        ({"host": "0.0.0.0", "name": "Faults.Example."}, "https://127.0.0.1:8470", "https://faults.example:8470"),
        ({"host": "192.0.2.7"}, "https://192.0.2.7:8470", "https://192.0.2.7:8470"),
        ({"host": "[::]", "name": "2001:db8::1"}, "https://[::1]:8470", "https://[2001:db8::1]:8470"),
        ({"name": "a.example", "cert": "c", "key": "k"}, "https://a.example:8470", "https://a.example:8470"),
    ],
)
def test_beyond_loopback_there_is_only_tls(flags, local, public):
    options = asked(**flags)
    assert (options.url(options.local_name), options.url(options.public_name)) == (local, public)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"host": "0.0.0.0:8470"}, "no scheme or port"),
        ({"name": "https://head"}, "no scheme or port"),
        ({"host": "10.0.0.256"}, "name or address"),
        ({"host": ""}, "name or address"),
        ({"cert": "c.pem"}, "go together"),
        ({"apply": "pbs"}, "slurm, kubernetes or none"),
        ({"apply": ""}, "slurm, kubernetes or none"),
        ({"apply": "slurm --once"}, "takes no --once"),
        ({"apply": "slurm --cluster=b"}, "takes no --cluster"),
        ({"apply": "slurm 'x"}, "cannot be split"),
        ({"page": "no-such-file"}, "a target's URL, a file"),
        ({"page": "json://a --to-file more"}, "not both"),
        ({"page": "json://a --ping"}, "--ping takes a URL"),
    ],
)
def test_a_mistake_is_named(flags, message):
    with pytest.raises(UserError, match=message):
        asked(**flags)


def test_a_flag_changes_only_its_own_part_and_a_trial_is_not_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", "/site/slurm.conf")
    folder = DataFolder(tmp_path)
    folder.save_options(asked(host="0.0.0.0", apply="Slurm --reboot"))
    monkeypatch.delenv("SLURM_CONF")
    options = asked(folder.load_options(), page="json://127.0.0.1/s3cret --about incident")
    assert (options.host, options.apply.words) == ("0.0.0.0", ["slurm", "--reboot"])
    assert options.apply.env["SLURM_CONF"] == "/site/slurm.conf"
    assert asked(options, apply="slurm --power-cycle-command=x").components - options.components == {"power_cycle"}
    assert options.page.words == ["--about", "incident"], "the URL is in no command line"
    assert stat.S_IMODE((tmp_path / "options.json").stat().st_mode) == 0o600

    folder.save_options(asked(options, host="127.0.0.1", apply="none", page="none").changed({"port": 9}))
    assert folder.load_options() == UpOptions()
    (tmp_path / "options.json").write_text("{")
    with pytest.raises(UserError, match=r"options\.json"):
        folder.load_options()


def test_no_url_of_the_pagers_is_lost_or_left_in_its_command_line():
    page = asked(page="json://a?x=1 json://b --to json://c --ping=https://p?k=1 --console https://c --to=json://d").page
    assert page.words == ["--console", "https://c"] and page.env["FAULTLEDGER_PAGE_PING"] == "https://p?k=1"
    assert page.env["FAULTLEDGER_PAGE_TO"].splitlines() == ["json://a?x=1", "json://b", "json://c", "json://d"]


def shake_hands(folder, name):
    client = ssl.create_default_context(cafile=folder / "ca.pem")
    client.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(folder / "server.pem")
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    caller = client.wrap_bio(down, up, server_hostname=name)
    for side in (caller, server.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    caller.do_handshake()


def test_a_certificate_is_renewed_in_time_under_the_same_authority_and_keeps_its_names(tmp_path):
    def days_ago(days):
        return datetime.now(UTC) - timedelta(days=days)

    first = own_identity(tmp_path, ["head", "127.0.0.1"], days_ago(400))
    authority = (tmp_path / "ca.pem").read_bytes()
    assert own_identity(tmp_path, ["head"], days_ago(200)) == first
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        shake_hands(tmp_path, "head")

    renewed = own_identity(tmp_path, ["head"], days_ago(100))
    assert first != renewed != own_identity(tmp_path, ["new.example"])
    for name in ("head", "127.0.0.1", "new.example"):
        shake_hands(tmp_path, name)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(tmp_path, "other")
    assert (tmp_path / "ca.pem").read_bytes() == authority and b"PRIVATE" not in authority


def test_a_damaged_certificate_is_made_again_but_a_lost_authority_is_not(tmp_path):
    own_identity(tmp_path, ["head"])
    (tmp_path / "server.pem").write_text("cut sh")
    (tmp_path / "ca.pem").unlink()
    own_identity(tmp_path, ["head"])
    shake_hands(tmp_path, "head")
    (tmp_path / "ca-key.pem").unlink()
    with pytest.raises(UserError, match="the authority that the agents trust"):
        own_identity(tmp_path, ["head"])
