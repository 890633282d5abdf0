def test_accounts_are_kept_from_the_command_line(site):
    said = [
        site.cli("secret", "set", "CK", input="hush-a&hush-b\r\n"),
        site.cli("secret", "add", "CK", "--label", "work", input="hush=c&more\n"),
        site.cli("secret", "label", "CK", "1", "home"),
        site.cli("secret", "set", "CK", "--item", "home", input="hush-d"),
        site.cli("secret", "disable", "CK", "work", "--for", "7d"),
        site.cli("secret", "delete", "CK", "--item", "2"),
        site.cli("secret", "undo", "CK"),
        site.cli("secret", "items", "CK"),
        site.cli("secret", "enable", "CK", "wrok", code=None),
        site.cli("secret", "add", "CK", "hush-e", code=2),
    ]
    assert said[1].stdout == "Item 3 (work) of CK is added.\n"
    assert "qinglong secret undo CK" in said[5].stdout
    assert [line.split()[:3] for line in said[7].stdout.splitlines()[1:]] == [
        ["1", "home", "enabled"],
        ["2", "-", "enabled"],
        ["3", "work", "disabled"],
    ]
    assert said[8].returncode and "Did you mean 'work'?" in said[8].stderr
    assert [item["number"] for item in site.cli_json("secret", "items", "CK")["items"]] == [1, 2, 3]
    assert not any("hush" in each.stdout + each.stderr for each in said)


def test_a_child_renews_its_own_account_and_nothing_keeps_the_value_in_the_clear(site):
    site.secret("CK", "old-one&old-two")
    site.apply("""
        [tasks.t]
        run = 'new="new-$(echo $CK | cut -c5-)"; echo "CK=$new" >> $QINGLONG_SECRETS; echo "N=$new" >> $QINGLONG_OUTPUT'
        for_each = { secret = "CK", pick = "2" }
        writes = ["CK"]
        [tasks.show]
        run = 'echo "$CK" > got'
        secrets = ["C*"]
    """)
    site.cli("run", "t")
    site.cli("run", "show")
    assert (site.root / "got").read_text() == "old-one&new-two\n"
    assert not any(b"new-two" in path.read_bytes() for path in site.data.rglob("*") if path.is_file())


def test_items_and_undo_come_through_a_backup_into_a_cluster(site, cluster_site):
    site.secret("CK", "a&b")
    site.perform("secret.item.label", {"label": "work"}, name="CK", item="2")
    site.perform("secret.item.delete", name="CK", item="work")
    site.cli("backup", site.root / "saved")
    cluster_site.cli("restore", site.root / "saved")
    cluster_site.perform("secret.undo", name="CK")
    assert [item.get("label") for item in cluster_site.perform("secret.items.list", name="CK")["items"]] == [
        None,
        "work",
    ]
