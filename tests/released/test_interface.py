"""Programs and scripts that were written against the released commit still find what they use."""

import json

import pytest

from tests.released import record

RELEASED = json.loads(record.INTERFACE.read_text())


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return record.session_keys(tmp_path_factory.mktemp("session"))


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags(command):
    assert set(RELEASED["flags"][command]) <= set(record.flags()[command])


@pytest.mark.parametrize("line", RELEASED["keys"])
def test_a_command_keeps_its_json_keys(keys, line):
    assert set(RELEASED["keys"][line]) <= set(keys[line])


def test_the_keys_of_every_command_are_recorded():
    assert {line.split()[0] for line in RELEASED["keys"]} == set(RELEASED["flags"]) - {"splice"}


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_public_name_takes_and_gives_what_it_did(name):
    then = RELEASED["names"][name]
    now = record.public_names()[name]
    by_place = [parameter for parameter in then["parameters"] if not parameter.startswith("*, ")]
    assert now["parameters"][: len(by_place)] == by_place

    old = {parameter.removeprefix("*, ") for parameter in then["parameters"]}
    new = {parameter.removeprefix("*, ") for parameter in now["parameters"]}
    assert old <= new
    assert all("=" in added or added.startswith("*") for added in new - old)
    assert set(then["gives"]) <= set(now["gives"])
