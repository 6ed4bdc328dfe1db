"""The tutorial's steps that need no torch. tests/heavy/test_tutorial_training.py has the rest."""

import math
import re
import subprocess

import tutorial


def test_the_page_shows_the_files_as_they_are():
    shown = dict(re.findall(r'```python title="(.*?)"\n(.*?)```', tutorial.PAGE, re.S))
    scripts = {path.name: path.read_text() for path in tutorial.FOLDER.glob("*.py")}
    del scripts["make_log.py"]
    assert shown == scripts
    assert tutorial.PAGE.count("```python") == len(shown)


def test_the_commands_print_what_the_page_says(tmp_path):
    tutorial.copy_scripts(tmp_path)
    commands = tutorial.commands("python", "head", "fleetfeed")
    assert len(commands) == 4
    for command, expected in commands:
        output = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60)
        # Trainers print in any order.
        assert sorted(output.splitlines()) == sorted(expected)

    rows = (tmp_path / "logs/test/day-4.csv").read_text().splitlines()[1:]
    rate = sum(row.endswith(",1") for row in rows) / len(rows)
    baseline = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    assert f"would score {baseline:.3f}" in tutorial.PAGE
