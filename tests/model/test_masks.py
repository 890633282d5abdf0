import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qinglong.model.environment import parse_outputs
from qinglong.model.masks import SHORTEST_MASK, maskable, masks_in_outputs, masks_in_secrets_file


@pytest.mark.parametrize(
    ("secret", "hidden", "readable"),
    [
        ("hunter", ["hunter"], []),
        ("abc", [], ["abc"]),
        ("密码", ["密码"], []),
        ("True", [], ["True"]),
        ("pass1&pass2", ["pass1", "pass2"], []),
        ("pin=a;key=LONGVALUE", ["LONGVALUE"], ["pin is a", "key"]),
        ("session_name=abcdefghij; lang=en-US; pin=%E4%B8%AD%E6%96%87", ["abcdefghij", "中文"], ["session_name en-US"]),
        ("access_token=c2VjcmV0MQ==&v=1", ["c2VjcmV0MQ=="], ["access_token", "v=1"]),
        ("https://hooks.example.com/webhooks/T0AB/x9Yz81Qp", ["x9Yz81Qp"], ["hooks.example.com", "webhooks"]),
        ("https://example.com/send?access_token=abcdefghij", ["abcdefghij"], ["example.com", "access_token"]),
        ("postgresql://app:p%40ss@db.example.com/shop", ["p%40ss", "p@ss"], ["postgresql db.example.com"]),
        ("host=db user=app password=lowercase", ["lowercase"], ["password"]),
        ('{"refresh_token": "ab\\/cdefgh", "id": 12345678, "n": 1}', ["ab/cdefgh", "12345678"], ["refresh_token"]),
        ('{"accounts": [{"cookie": "a=1; key=LONGVALUE"}]}', ["LONGVALUE"], ["accounts"]),
        ('data={"username":"LONGVALUE"}; a=1', ["LONGVALUE"], ["username"]),
        ('export API_TOKEN="abcdefgh"\r\nREGION=eu\r\n', ["abcdefgh"], ["API_TOKEN", "eu"]),
        ("Authorization: Bearer abc123xyz", ["abc123xyz"], ["Authorization", "Bearer"]),
        ("ann@example.com#mypassword&13800138000@secret99", ["mypassword", "secret99"], ["example.com"]),
    ],
)
def test_the_values_in_a_secret_are_masks_and_its_names_are_not(secret, hidden, readable):
    masks = maskable(secret)
    assert set(hidden) <= masks
    assert [mask for mask in masks for text in readable if mask in text] == []


@given(st.text('ab1=&;:/@#?"{[\\u%, \n', max_size=200), st.sampled_from(["&", "\n", "@"]))
def test_any_secret_gives_masks_that_fit_its_size(secret, separator):
    sizes = [len(mask.encode()) for mask in maskable(secret, separator)]
    assert all(size >= SHORTEST_MASK for size in sizes) and sum(sizes) <= 24 * len(secret)


@pytest.mark.parametrize("others", [0, 200])
@pytest.mark.parametrize(
    ("secret", "written", "hidden"),
    [
        ("API_KEY=abc123", "API_KEY=abc123\n", "abc123"),
        ("A=first\r\n B = second", "A=first\r\n B = second\n", "second"),
        ("PIN=42", "PIN=42\n", "PIN=42"),
        ("c2VjcmV0MQ==", "c2VjcmV0MQ==\n", "c2VjcmV0MQ=="),
        ("hunter", "URL=ftp://me:hunter@host\n", "hunter"),
        ("0123456789abcdef", "HALF=456789abc\n", "456789abc"),
        (json.dumps({"token": "LONGVALUE"}), "T=LONGVALUE\n", "LONGVALUE"),
        ("hunter22", "COUNT=22\nWHO=hunt\n", None),
    ],
)
def test_outputs_that_hold_a_secret_in_any_way_are_masked(secret, written, hidden, others):
    masks = maskable(secret) | {f"other-{number}" for number in range(others)}
    found = masks_in_outputs(parse_outputs(written.encode()), masks)
    assert hidden in found if hidden else found == ()


def test_lines_for_the_secrets_file_are_masks_even_when_they_will_be_refused():
    masks = masks_in_secrets_file(b"CK=pin=a;key=LONGVALUE\r\nnameless\nX=\xff\xfe\xfd\xfc")
    assert {"LONGVALUE", "pin=a;key=LONGVALUE", "nameless"} <= masks
