import kubernetes_validate
import pytest
import yaml

from qinglong import settings
from qinglong.model.units import parse_duration
from qinglong.process.ending import KILL_AFTER_SECONDS
from tests.support.site import ROOT

RESOURCES = list(yaml.safe_load_all((ROOT / "deploy/kubernetes/qinglong.yaml").read_text()))
POD = RESOURCES[0]["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
VARIABLES = {each["name"]: each.get("value") for each in CONTAINER["env"]}


@pytest.mark.parametrize("version", ["1.30", "1.36"])
def test_the_manifest_fits_the_strict_schemas(version):
    assert [kubernetes_validate.validate(each, version, strict=True) for each in RESOURCES] == [version] * 3
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(RESOURCES[1] | {"spec": {"prots": []}}, version, strict=True)


def test_a_pod_has_time_to_drain():
    pause = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
    grace = parse_duration(VARIABLES["QINGLONG_GRACE"]) / 1000
    assert POD["terminationGracePeriodSeconds"] > pause + grace + KILL_AFTER_SECONDS


def test_a_node_with_these_settings_and_a_mounted_ring_answers_the_probes(cluster_site):
    site, token = cluster_site, cluster_site.token()
    assert {name.removeprefix("QINGLONG_").lower() for name in VARIABLES} <= settings.SETTINGS.keys()
    ring = site.write("mount/..data/keys.json", (site.data / "keys.json").read_text())
    ring.chmod(0o440)
    (site.root / "mount/keys.json").symlink_to("..data/keys.json")
    here = {"QINGLONG_DATA": str(site.root / "empty"), "QINGLONG_KEYS": str(site.root / "mount/keys.json")}
    node = site.serve(env={name: value for name, value in VARIABLES.items() if value} | here)
    paths = [probe["httpGet"]["path"] for name, probe in CONTAINER.items() if name.endswith("Probe")]
    assert [node.get(path, token).status for path in [*paths, "runs"]] == [200] * 4
