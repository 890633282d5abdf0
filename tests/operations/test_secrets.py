import json
import random
from pathlib import Path

import pytest

from qinglong.control import secrets
from qinglong.control.sealed_secrets import DELETED_KEPT
from qinglong.keys.ring import KeyRingError
from qinglong.model.errors import InputError, NotFoundError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.secret import NewItem
from qinglong.model.units import DAY
from qinglong.store.reads.access import keys_in_use


def test_secrets_are_set_listed_by_name_and_deleted(any_api):
    site = any_api.site
    site.token(project="elsewhere")
    site.secret("FOREIGN", "x", "elsewhere")
    replies = [any_api.put(f"secrets/{name}", {"value": "hush1&hush2"}) for name in ("b", "_c", "A")]
    replies.append(any_api.put("secrets/A", {"value": "hush3", "item": 2}))
    assert secrets.reveal(site.store, site.keys, "default", "A") == "hush1&hush3"
    pages = any_api.pages("secrets?limit=2", {"after_name": "name"})
    assert [[each["name"] for each in page["secrets"]] for page in pages] == [["A", "_c"], ["b"]]
    any_api.get("secrets/A", 405)
    any_api.delete("secrets/A")
    any_api.delete("secrets/A", 404, "secret_not_found")
    any_api.delete("secrets/FOREIGN", 404, "secret_not_found")
    assert "hush" not in f"{[reply.text for reply in replies]}{pages}{any_api.audit()}"


def test_a_value_that_is_refused_is_not_echoed(api):
    for body in ({"value": "hush\0"}, {"value": "hush" * 40_000}, {"value": "hush", "item": 3}, {"value": ["hush"]}):
        assert "hush" not in api.put("secrets/A", body, 400).text
    assert "hush" not in api.put("secrets/A", b'{"value": "hush', 400).text
    assert api.get("secrets").json["secrets"] == []


def value(site, name="CK"):
    return secrets.reveal(site.store, site.keys, "default", name)


def items(site):
    listed = site.perform("secret.items.list", name="CK", limit=64)["items"]
    return [(item["number"], item.get("label"), item["enabled"]) for item in listed]


def test_items_keep_their_numbers_through_every_change(any_api):
    api, site = any_api, any_api.site
    api.put("secrets/CK", {"value": "hush1&hush2&hush3"})
    api.delete("secrets/CK/items/3")
    assert api.post("secrets/CK/items", {"value": "hush&4", "label": "工作"}, 200).json["number"] == 4
    api.put("secrets/CK/items/1/label", {"label": "Home"})
    api.put("secrets/CK/items/2/enabled", {"enabled": False})
    api.put("secrets/CK", {"value": "hush5", "item": "home"})
    assert items(site) == [(1, "Home", True), (2, None, False), (4, "工作", True)]
    assert value(site) == "hush5&hush&4"
    api.put("secrets/CK", {"value": "hush", "item": 3}, 404, "item_not_found")
    api.put("secrets/CK/items/2/label", {"label": "HOME"}, 409, "label_in_use")
    api.put("secrets/CK/items/2/label", {"label": "4"}, 400)
    api.put("secrets/CK/items/2/enabled", {"enabled": True})
    api.delete("secrets/CK/items/4")
    assert value(site) == "hush5&hush2"
    pages = api.pages("secrets/CK/items?limit=1", {"after_number": "number"})
    assert len(pages) == 2 and "hush" not in f"{pages}{api.audit()}"


def test_an_item_that_is_disabled_for_a_time_comes_back(stepper):
    site = stepper.site
    site.secret("CK", "a&b")
    site.perform("secret.item.switch", {"enabled": False, "for": "7d"}, name="CK", item="1")
    assert site.perform("secret.items.list", name="CK")["items"][0]["disabledUntilMs"] == stepper.now + 7 * DAY
    stepper.now += 7 * DAY - 1
    assert value(site) == "b"
    stepper.now += 1
    assert (value(site), items(site)[0]) == ("a&b", (1, None, True))


def test_a_label_and_a_switch_follow_their_value_when_the_secret_is_set_whole(site):
    accounts = [NewItem("a", "first"), NewItem("b", "second", enabled=False), NewItem("c", "third")]
    site.change(secrets.put_items, site.keys, "default", "CK", accounts)
    assert site.perform("secret.put", {"value": "new&b&a"}, name="CK")["lostLabels"] == 1
    assert (items(site), value(site)) == ([(1, None, True), (2, "second", False), (3, "first", True)], "new&a")


def test_disabled_items_count_toward_the_limit(site):
    site.change(secrets.put_items, site.keys, "default", "CK", [NewItem("x" * 100_000, enabled=False)])
    with pytest.raises(InputError, match="128 KiB"):
        site.perform("secret.item.add", {"value": "y" * 40_000}, name="CK")


def state(site):
    return None if value(site) is None else (value(site), items(site))


@pytest.mark.parametrize("seed", range(3))
def test_undo_takes_back_any_change_and_a_second_undo_makes_it_again(any_site, seed):
    site, chance, given_out = any_site, random.Random(seed), set()
    for turn in range(40):
        item, text = str(chance.randint(1, 4)), "".join(chance.choices("ab&", k=6))
        operation, body, args = chance.choice(
            [
                ("secret.put", {"value": text}, {}),
                ("secret.put", {"value": text, "item": item}, {}),
                ("secret.item.add", {"value": text}, {}),
                ("secret.item.label", {"label": f"l{turn}"}, {"item": item}),
                ("secret.item.switch", {"enabled": chance.random() < 0.3}, {"item": item}),
                ("secret.item.delete", None, {"item": item}),
                ("secret.delete", None, {}),
            ]
        )
        before = state(site)
        try:
            reply = site.perform(operation, body, name="CK", **args)
        except (InputError, NotFoundError):
            assert state(site) == before
            continue
        if "number" not in reply:
            given_out = set()
        elif operation == "secret.item.add":
            assert reply["number"] not in given_out
        if (after := state(site)) != before:
            given_out |= {number for number, _, _ in after[1]} if after else set()
            for expected in (before, after):
                site.perform("secret.undo", name="CK")
                assert state(site) == expected


def test_only_the_latest_deleted_secrets_can_be_brought_back(stepper):
    site = stepper.site
    for number in range(DELETED_KEPT + 1):
        stepper.now += 1000
        site.secret(f"S{number}", "x")
        site.perform("secret.delete", name=f"S{number}")
    assert site.perform("secret.undo", name="S1")["status"] == "restored"
    with pytest.raises(NotFoundError):
        site.perform("secret.undo", name="S0")


def test_rotation_moves_items_and_what_undo_needs(any_site):
    site = any_site
    site.secret("CK", "&a&&b")
    site.perform("secret.item.add", {"value": "c"}, name="CK")
    site.secret("GONE", "x")
    site.perform("secret.delete", name="GONE")
    site.perform("keys.rotate")
    ring = json.loads(Path(site.keys.path).read_text())
    Path(site.keys.path).write_text(json.dumps({"keys": ring["keys"][1:]}))
    assert (keys_in_use(site.store), value(site)) == ({site.keys.active_id()}, "a&b&c")
    for name in ("CK", "GONE"):
        site.perform("secret.undo", name=name)
    assert (value(site), value(site, "GONE")) == ("&a&&b", "x")


def test_secrets_whose_key_is_lost_can_be_set_again_or_deleted(site):
    for name in ("CK", "GONE"):
        site.perform("secret.item.add", {"value": "a"}, name=name)
    Path(site.keys.path).unlink()
    site.perform("keys.rotate")
    site.secret("CK", "b&c")
    site.perform("secret.delete", name="GONE")
    assert (keys_in_use(site.store), value(site)) == ({site.keys.active_id()}, "b&c")


def test_an_item_cannot_be_moved_to_another_number(site):
    site.perform("secret.item.add", {"value": "a"}, name="CK")
    with site.store.transaction() as tx:
        tx.execute("UPDATE secret_items SET number = 2")
    with pytest.raises(KeyRingError, match="cannot be decrypted"):
        value(site)


def test_the_limit_is_exact_after_any_changes_to_items(site):
    site.secret("CK", "é&b&c")
    site.perform("secret.item.delete", name="CK", item="2")
    site.perform("keys.rotate")
    room = VARIABLE_BYTES - len("CK=é&c&\0".encode())
    with pytest.raises(InputError, match="128 KiB"):
        site.perform("secret.item.add", {"value": "x" * (room + 1)}, name="CK")
    assert site.perform("secret.item.add", {"value": "x" * room}, name="CK")["number"] == 4
