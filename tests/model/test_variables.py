import pytest

from qinglong.model.errors import InputError
from qinglong.model.variables import changes_loading, check_label, parse_pick, pick_numbers

# Items 3 and 6 have been deleted.
LABELS = {1: None, 2: "Work", 4: "old phone", 5: "13800138000"}


@pytest.mark.parametrize(
    ("selector", "numbers"),
    [
        ("1-2 4-max", [1, 2, 4, 5]),
        ("4 ~ 1, 2", [4, 2, 1]),
        ("MAX", [5]),
        ("6-max", []),
        ("work 1", [2, 1]),
        ("old phone, 13800138000", [4, 5]),
    ],
)
def test_pick_goes_by_numbers_and_labels(selector, numbers):
    assert pick_numbers(selector, LABELS, 6) == numbers


@pytest.mark.parametrize(("selector", "missing"), [("3", 3), ("1-7", 7), ("1 home", "home")])
def test_pick_names_the_item_that_is_not_there(selector, missing):
    with pytest.raises(IndexError) as error:
        pick_numbers(selector, LABELS, 6)
    assert error.value.args == (missing,)


@pytest.mark.parametrize("text", ["", "0", "1-", "1--3", "-max"])
def test_a_mistyped_number_is_neither_a_pick_nor_a_label(text):
    for check in (parse_pick, check_label):
        with pytest.raises(InputError):
            check(text)


def test_names_that_change_how_programs_load():
    loading = "LD_PRELOAD LD_AUDIT PATH BASH_ENV ENV HOME NODE_OPTIONS PYTHONPATH PERL5OPT npm_config_script_shell"
    plain = (
        "JD_COOKIE GIT_TOKEN GIT_SHA NODE_ENV NODE_AUTH_TOKEN GITHUB_REPO DATA_PATH HOMEPAGE ENVIRONMENT https_proxy"
    )
    assert [name for name in f"{loading} {plain}".split() if changes_loading(name)] == loading.split()
