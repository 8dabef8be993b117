"""Coverage-guided fuzzing. Needs `pip install atheris`; the other words go to libFuzzer.

python -m tests.fuzz message|frames|config -max_total_time=60
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stategate"]):
    from tests.fuzz import targets


def main(name, *flags):
    target = getattr(targets, name)
    # libFuzzer ends the process itself, so the folder stays: it holds the corpus, and any input that failed.
    folder = Path(tempfile.mkdtemp(prefix="stategate-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(targets.SEEDS[target]):
        (corpus / str(number)).write_bytes(seed)
    words = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in targets.WORDS if len(word) <= 64)
    (folder / "words").write_text("".join(words))
    usual = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", "-timeout=20", "-rss_limit_mb=1024"]
    atheris.Setup([sys.argv[0], str(corpus), *usual, *flags], target)
    atheris.Fuzz()


main(*sys.argv[1:])
