import pytest
from hypothesis import given
from hypothesis import strategies as st

from qinglong.control import secrets
from qinglong.keys.ring import KeyRingError
from qinglong.process.masking import MASK, Masker, mask_text

ACCOUNTS = "pt_key=first-account&pt_key=second-account&short"


def stored_bytes(site):
    return b"".join(path.read_bytes() for path in site.data.rglob("*") if path.is_file())


def test_secrets_reach_only_the_steps_that_name_them_and_no_file(site):
    site.secret("CK", ACCOUNTS)
    site.apply("""
        [tasks.t.steps]
        named = { run = 'echo "$CK"; echo "$CK" | cut -d"&" -f2,3', secrets = ["CK"] }
        slowly = { run = 'printf pt_key=fir; sleep 0.2; printf st-account; printf " pt_key="', secrets = ["*"] }
        unnamed = { run = 'echo "${CK-unset}"' }
        picked = { run = 'echo "$X" > picked', env.X = { secret = "CK", split = "&", pick = "3-2" } }
        each.run = 'echo $CK $QINGLONG_ITEM; echo $CK >> each'
        each.for_each = { secret = "CK", split = "&" }
        each.parallel = 1
        leaks = { run = 'echo "OUT=${CK%%&*}" > $QINGLONG_OUTPUT', secrets = ["CK"] }
        gets = { run = 'echo "$OUT"; echo "$OUT" > got', needs = ["leaks"] }
    """)
    run_id = site.execute("t")
    logs = [site.log(run_id, key) for key in ("named", "slowly", "unnamed", "each.2", "gets")]
    assert logs == ["***\n***&***\n", "*** pt_key=", "unset\n", "*** ***\n", "***\n"]
    assert (site.root / "picked").read_text() == "short&pt_key=second-account\n"
    assert (site.root / "each").read_text().split() == ACCOUNTS.split("&")
    assert (site.root / "got").read_text() == "pt_key=first-account\n"
    assert [item for item in (b"first-account", b"second-account") if item in stored_bytes(site)] == []


@pytest.mark.parametrize(
    "step",
    ['secrets = ["GONE"]', 'env.X = { secret = "GONE" }', 'for_each = { secret = "GONE", split = "&" }'],
)
def test_a_missing_secret_fails_the_step_with_its_name(site, step):
    site.apply(f'[tasks.t]\nrun = "touch ran"\n{step}')
    run_id = site.execute("t")
    assert site.steps(run_id)["main"]["resultCode"] == "missing_secret"
    assert "GONE" in site.log(run_id)
    assert not (site.root / "ran").exists()


def test_rotating_moves_secrets_to_the_new_key(any_site):
    any_site.secret("CK", ACCOUNTS)
    any_site.apply('[tasks.t]\nrun = "echo ${#CK}"\nsecrets = ["CK"]')
    old = any_site.keys.active_id()
    any_site.cli("keys", "rotate")
    assert any_site.store.rows("SELECT key_id FROM secrets")[0][0] == any_site.keys.active_id() != old
    assert any_site.log(any_site.execute("t")) == f"{len(ACCOUNTS)}\n"


def test_a_secret_cannot_be_moved_to_another_name(site):
    site.secret("CK", ACCOUNTS)
    with site.store.transaction() as tx:
        tx.execute("UPDATE secrets SET name = 'OTHER'")
    with pytest.raises(KeyRingError, match="cannot be decrypted"):
        secrets.reveal(site.store, site.keys, "default", "OTHER")


@given(st.lists(st.text("ab", min_size=4, max_size=12), min_size=1, max_size=3), st.data())
def test_exactly_the_bytes_of_secrets_are_hidden_wherever_reads_break(values, data):
    text = "".join(
        data.draw(st.lists(st.sampled_from([*values, *(v[:-1] for v in values), "a", "b", "-"]), max_size=12))
    )
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=30)))
    masker = Masker([*values, *(f"unseen-{n:03}" for n in range(data.draw(st.sampled_from([0, 200]))))])
    shown = b"".join(masker.feed(text[a:b].encode()) for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True))
    shown += masker.feed(b"", last=True)
    hidden = {at + i for v in values for at in range(len(text)) if text.startswith(v, at) for i in range(len(v))}
    assert shown.replace(MASK, b"").decode() == "".join(char for at, char in enumerate(text) if at not in hidden)
    assert (MASK in shown) == bool(hidden)


def test_a_whole_name_and_value_line_in_the_outputs_is_masked_and_sealed(site):
    site.secret("LINE", "API_KEY=s3cr3t")
    site.apply("""
        [tasks.t.steps]
        a = { run = 'echo "$LINE" >> $QINGLONG_OUTPUT', secrets = ["LINE"] }
        b = { run = 'echo "$API_KEY ${#API_KEY}"', needs = ["a"] }
    """)
    assert site.log(site.execute("t"), "b") == "*** 6\n"
    assert b"s3cr3t" not in stored_bytes(site)


def test_a_value_is_masked_from_the_moment_that_the_job_stores_it(site):
    site.apply("""
        [tasks.t]
        run = 'v=fresh-$(echo cookie); echo "CK=$v" >> $QINGLONG_SECRETS; echo "got $v"'
        writes = ["CK"]
    """)
    assert site.log(site.execute("t")) == "got ***\n"


def test_text_that_is_cut_short_does_not_end_in_half_a_secret():
    assert mask_text("token: abcd", ["abcdef"], is_cut_short=True) == "token: "
