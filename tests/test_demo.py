import re
import subprocess
import sys


def test_the_demo_recovers_and_beats_voting_and_stacking(tmp_path):
    command = [sys.executable, "-m", "consensa", "demo"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    after = dict(re.findall(r"^ (\w[\w ]*?) +[\d.]+ +([\d.]+) .*%", shown, re.MULTILINE))
    assert "is repaired" in shown
    assert float(after["consensa"]) < 0.5 * min(
        float(after["soft voting"]), float(after["stacking"])
    )
    estimated, true = re.search(r"estimated at\s+([\d.]+)%.\s+It\s+was\s+([\d.]+)%", shown).groups()
    assert abs(float(estimated) - float(true)) < 3
    everyone, thrifty = map(float, re.findall(r"a digit costs +([\d.]+)", shown))
    assert thrifty < everyone / 4
    assert "What a budget buys" in (tmp_path / "consensa-demo.html").read_text()
    assert "<svg" in (tmp_path / "consensa-demo.html").read_text()


def test_importing_loads_no_heavy_library():
    check = (
        "import sys, consensa; early = set(sys.modules); import consensa.live;"
        "core = set(sys.modules); consensa.BlendClassifier;"
        "print('numpy' in early, 'sklearn' in core, {'matplotlib', 'typer'} & set(sys.modules))"
    )
    shown = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout
    assert shown.strip() == "False False set()"
