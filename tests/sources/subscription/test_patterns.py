"""What `secrets = ["*"]` must never hand to a job."""

import pytest

from qinglong.model.errors import InputError

USES = {
    "credential": '[tasks.tea]\nrun = ["@sync", "tea", "url=/nowhere", "credential=KEPT"]\n',
    "webhook": '[tasks.tea]\nrun = "true"\nwebhook = "KEPT"\n',
    "alert": '[tasks.tea]\nrun = "true"\nnotify = ["KEPT"]\n',
}


def put(site, name):
    site.perform("secret.put", {"value": "https://example.invalid/a-long-enough-value"}, name=name)


def gets(site, name):
    definition = {"run": f'test -n "${name}"', "secrets": ["*"], "workdir": "/"}
    site.perform("task.definition.put", definition, taskId="star")
    return site.run(site.execute("star"))["status"] == "succeeded"


@pytest.mark.parametrize("use", USES)
def test_a_secret_of_the_service_stays_private_until_it_is_set_anew(site, use):
    site.apply(USES[use])
    put(site, "KEPT")
    if use == "credential":
        assert not gets(site, "KEPT")
        site.perform("subscription.delete", subscription="tea")
    else:
        site.perform("task.definition.delete", taskId="tea")
    assert not gets(site, "KEPT")
    site.perform("secret.delete", name="KEPT")
    site.perform("secret.undo", name="KEPT")
    assert not gets(site, "KEPT")
    site.perform("secret.delete", name="KEPT")
    put(site, "KEPT")
    assert gets(site, "KEPT")


@pytest.mark.parametrize("name", ["QL_DIR", "SSLKEYLOGFILE", "CURL_CA_BUNDLE"])
def test_no_pattern_chooses_a_helper_folder_or_what_tls_trusts(site, name):
    put(site, name)
    assert not gets(site, name)


def test_wrong_settings_in_a_sync_task_are_refused_when_it_is_stored(site):
    run = ["@sync", "tea", "url=/nowhere", "credential=KEPT", "secrets=KEPT"]
    with pytest.raises(InputError, match="KEPT is the repository's credential"):
        site.perform("task.definition.put", {"run": run, "workdir": "/"}, taskId="tea")
