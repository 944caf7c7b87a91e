"""token, cluster, status, nodes and policy."""

import json
import secrets
import subprocess

from faultledger.core.policy import builtin_defaults
from faultledger.embedded.process import FAULTLEDGER
from faultledger.model.entries import PolicyChange
from faultledger.store.connection.database import connect
from faultledger.store.ledger.log import append_entries
from tests.support import clean_environment, free_port, run_cli

POLICY = "codes:\n  80E18005: SeparateNPU\n  020001001: Separate\nguard: {max_nodes: 1}\n"


def test_a_token_is_created_used_listed_and_revoked(cluster):
    name = f"ci-{secrets.token_hex(4)}"
    secret = cluster.run("token", "create", name, "--role=reader", "--cluster", cluster.name).stdout.strip()
    assert cluster.run("cluster", "list", env={"FAULTLEDGER_TOKEN": secret}).stdout.split() == ["Cluster", cluster.name]
    listing = cluster.run("token", "list").stdout
    assert [name, "reader", cluster.name] in [line.split()[:3] for line in listing.splitlines()]
    assert secret not in listing
    cluster.run("token", "revoke", name)
    assert "no token" in cluster.run("token", "revoke", name, check=False).stderr.lower()


def test_one_command_makes_the_tokens_of_a_host_list(service, cluster):
    def create(hosts, **options):
        words = ("token", "create", cluster.name, "--role=reporter", "--expires=90d", "--nodes", hosts)
        done = cluster.run(*words, **options)
        return dict(map(str.split, done.stdout.splitlines())), done.stderr

    made, _ = create("gpu-[08-10]")
    assert list(made) == ["gpu-08", "gpu-09", "gpu-10"]
    for node, secret in made.items():
        token = service.client(secret).get("/v1/whoami").json()
        assert (token["name"], token["node"]) == (f"{cluster.name}@{node}", node) and token["expires"]
    more, warning = create("gpu-[10-11]", env={"FAULTLEDGER_TOKEN": ""})
    assert list(more) == ["gpu-11"] and "gpu-10" in warning
    assert create("gpu-12,gpu/13", check=False)[0] == {}
    assert cluster.run("token", "revoke", cluster.name, "--nodes", "gpu-[09-20]").stdout.count("Revoked") == 3
    assert cluster.run("token", "list").stdout.count(f"{cluster.name}@") == 1


def test_the_first_token_is_made_on_the_database(database_url):
    env = {"FAULTLEDGER_DATABASE_URL": database_url}
    assert json.loads(run_cli("token", "create", "first", "--role=admin", "--json", env=env).stdout)["token"]
    assert "did you mean 'reader'" in run_cli("token", "create", "x", "--role=reder", env=env, check=False).stderr
    assert [each["name"] for each in json.loads(run_cli("token", "list", "--json", env=env).stdout)["items"]] == [
        "first"
    ]
    run_cli("token", "revoke", "first", env=env)
    assert run_cli("token", "list", env=env).stdout == "No tokens.\n"


def test_only_the_first_admin_token_is_for_all_clusters_unasked(database_url):
    def cluster_of(name, *words, **env):
        env["FAULTLEDGER_DATABASE_URL"] = database_url
        return json.loads(run_cli("token", "create", name, *words, "--json", env=env).stdout)["cluster"]

    assert cluster_of("reader", "--role=reader") == "default"
    assert cluster_of("first", "--role=admin") is None
    assert cluster_of("second", "--role=admin") == "default"


def test_a_token_is_for_the_current_cluster_unless_it_asks_for_all(service, cluster):
    for words, reach in (([], f"the cluster {cluster.name};"), (["--all-clusters"], "all clusters;")):
        name, env = f"ci-{secrets.token_hex(4)}", {"FAULTLEDGER_CLUSTER": cluster.name}
        done = service.run("token", "create", name, "--role=reader", *words, env=env)
        assert reach in done.stderr
        assert service.client(done.stdout.strip()).get("/v1/clusters/default/status").is_success == bool(words)


def test_a_file_that_gets_secrets_is_for_its_owner_alone(service, cluster, tmp_path):
    file = tmp_path / "tokens"
    file.touch()
    file.chmod(0o664)
    words = ["token", "create", cluster.name, "--role=reporter", "--nodes=a,b"]
    with file.open("a") as output:
        subprocess.run([*FAULTLEDGER, *words], stdout=output, env=clean_environment(service.env), check=True)
    assert (file.stat().st_mode & 0o777, file.read_text().count(" fl_")) == (0o600, 2)


def test_a_database_that_is_not_ready_is_explained(empty_database_url):
    down = f"postgresql://u:hunter2@127.0.0.1:{free_port()}/d"
    for url, cause in [(empty_database_url, "faultledger migrate"), (down, "cannot use Postgres")]:
        done = run_cli("token", "list", env={"FAULTLEDGER_DATABASE_URL": url}, check=False)
        assert cause in done.stderr and "hunter2" not in done.stderr and "Traceback" not in done.stderr


def test_a_cluster_is_created_once(service):
    name = f"lab-{secrets.token_hex(4)}"
    assert name in service.run("status", "--cluster", name, check=False).stderr
    for _ in range(2):
        service.run("cluster", "create", name)
    assert json.loads(service.run("status", "--cluster", name, "--json").stdout)["position"] == 2
    assert service.run("cluster", "create", "a b/c", check=False).returncode == 1


def test_status_and_nodes_show_the_fleet_and_obey_no_report(cluster):
    cluster.put_policy(POLICY)
    message = "[/bold] \x1b[2J gone"
    cluster.post(
        {"type": "node", "node": "a-sound", "rack": "r1"},
        {"node": "b", "device": "3", "code": "xid-48", "message": message},
        {"node": "c", "code": "80E18005"},
    )
    status = cluster.run("status").stdout
    for words in ("1 release, 1 degrade, 0 cordon, 1 isolate", "1 out, of at most 1; TRIPPED, 1 waiting", "b/3"):
        assert words in status
    table = cluster.run("nodes").stdout
    assert [line.split()[0] for line in table.splitlines()] == ["Node", "b", "c", "a-sound"]
    assert "the guard holds back isolate" in table
    assert r"[/bold] \x1b[2J gone" in cluster.run("nodes", "B").stdout
    assert [
        each["node"] for each in json.loads(cluster.run("nodes", "--action=degrade", "--json").stdout)["items"]
    ] == ["c"]
    assert "did you mean 'isolate'" in cluster.run("nodes", "--action=isolated", check=False).stderr
    done = cluster.run("nodes", "b,x")
    assert len(done.stdout.splitlines()) == 2 and done.stderr.endswith("names: x\n")


def test_a_policy_is_applied_shows_what_it_changes_and_reads_back(cluster, tmp_path):
    cluster.post({"node": "a", "code": "020001001"})
    done = cluster.run("policy", "apply", "-", "--reason=stricter", "--wait=60", input=POLICY)
    assert done.stdout.splitlines()[1].split()[3:5] == ["isolate", "a"]
    applied = cluster.get("/policy")
    assert list(applied["policy"]["codes"]) == ["80E18005", "020001001"]

    for flags, part in [((), "policy"), (("--effective",), "effective")]:
        shown = cluster.run("policy", "show", *flags).stdout
        assert json.loads(run_cli("policy", "check", "-", "--json", input=shown).stdout)["policy"] == applied[part]

    (tmp_path / "bad.yaml").write_text(POLICY.replace("Separate\n", "Seperate\n"))
    done = cluster.run("policy", "apply", tmp_path / "bad.yaml", check=False)
    assert done.returncode == 1 and "bad.yaml, line 3: codes.020001001" in done.stderr
    assert "standard input is empty" in cluster.run("policy", "apply", "-", check=False).stderr
    assert cluster.get("/policy") == applied


def test_check_points_out_what_is_easy_to_miss():
    said = run_cli("policy", "check", "-", input="ladder: null\nprobation: 0m\nguard_exchange: no\n").stdout
    on, off = (next(line for line in said.splitlines() if line.startswith(word)) for word in ("On: ", "Off: "))
    assert all(key in on for key in ("checks", "device_blame", "silent_nodes", "crash_refill"))
    assert all(key in off for key in ("ladder", "probation", "guard_exchange"))
    said = run_cli("policy", "check", "-", input="guard: null\nfrequency: []\n").stdout
    assert "guard is off" in said and "replaces the 1 built-in rule" in said


def test_an_imported_policy_is_taken_by_the_service(cluster, shared, tmp_path):
    run_cli("policy", "import-mindcluster", shared / "data" / "mindcluster", "-o", tmp_path / "p.yaml")
    cluster.run("policy", "apply", tmp_path / "p.yaml")
    reports = [{"node": "a", "code": "[0x00f103b0,155907,na,na]"}, {"node": "b", "code": "2800001f"}]
    assert [each["action"] for each in cluster.post(*reports)["decisions"]] == ["isolate", "cordon"]


def test_a_dry_run_shows_what_a_policy_would_decide_and_logs_nothing(cluster):
    cluster.post({"node": "a", "code": "E1"})
    before = cluster.settle()
    shown = cluster.run("policy", "apply", "--dry-run", "-", input="codes: {E1: SeparateNPU}").stdout
    assert "Nothing was logged. 1 decision" in shown and "isolate" in shown
    assert cluster.get("/status")["position"] == before["position"]
    assert cluster.get("/nodes/a")["node_action"] == "degrade"


def test_status_says_when_the_logged_defaults_are_older(cluster):
    assert "newer defaults" not in cluster.run("status").stdout
    older = {key: value for key, value in builtin_defaults().items() if key != "self_heal"}
    with connect(cluster.service.database_url) as connection:
        append_entries(connection, cluster.name, PolicyChange(policy={}, defaults=older))
    cluster.settle()
    assert "newer defaults exist" in cluster.run("status").stdout
    assert "self_heal" not in cluster.get("/policy")["effective"]
    cluster.run("policy", "apply", "-", input=cluster.run("policy", "show").stdout)
    assert "newer defaults" not in cluster.run("status").stdout
