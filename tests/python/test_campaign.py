import sys


def test_a_short_fault_campaign_loses_and_doubles_nothing(work, root):
    campaign = work.spawn(sys.executable, root / "tests/faults/campaign.py", "--rounds", 40)
    assert "\n0 of 40 rounds failed" in "".join(campaign.communicate())
