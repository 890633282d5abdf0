from tests.support.crashes import crash_and_check


def test_a_server_killed_at_random_moments_loses_nothing_and_repeats_nothing(site):
    counts = crash_and_check(site, kills=12, seed=1)
    assert min(counts.values()) > 0, f"the load did not reach every case: {counts}"
