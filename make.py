"""Sets up .venv if need be, then trains or tests. It works on every system, and needs no make.

    python make.py run [OVERRIDE ...]    train; by default Double DQN on Pendulum
    python make.py test                  lint and test
    python make.py test-slow             the long learning and kill tests
    python make.py lint

Python 3.6 or later can run this file, and it then looks for one that rlexp supports.
"""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

SUPPORTED = ("3.13", "3.12", "3.11")  # as in pyproject.toml
VENV = Path(".venv")
PROGRAM = r".venv\Scripts\{}.exe" if os.name == "nt" else ".venv/bin/{}"
PYTHON = PROGRAM.format("python")

LINT = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports", "--no-logo"]]
TASKS = {
    "run": [["rlexp", "train"]],
    "test": [*LINT, ["pytest", "--quiet", "--numprocesses", "2"]],
    "test-slow": [["pytest", "--quiet", "-m", "slow"]],
    "lint": LINT,
}


def is_supported(python, installer="ensurepip"):
    """Whether this command starts a supported Python that can install packages."""
    question = f"import sys, {installer}; print('%d.%d' % sys.version_info[:2])"
    try:
        answer = subprocess.check_output([*python, "-c", question], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return False
    return answer.decode().strip() in SUPPORTED


def find_python():
    candidates = [[sys.executable]]
    for version in SUPPORTED:
        candidates += [["python" + version], ["py", "-" + version]]
    for python in filter(is_supported, candidates):
        return python
    sys.exit(
        f"rlexp needs Python {SUPPORTED[-1]} to {SUPPORTED[0]}, with venv. This one is "
        f"{sys.version.split()[0]}, and no other is on the PATH. Install one (on Debian or Ubuntu "
        "with its python3-venv package), or run make.py with one."
    )


def call(*command):
    process = subprocess.Popen(command)
    while process.returncode is None:
        with suppress(KeyboardInterrupt):  # it hears Ctrl-C too, and may have a checkpoint to save
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def set_up(package):
    """A stamp says that an install went through, and from which requirements."""
    requirements = Path("pyproject.toml").read_bytes() + Path("constraints.txt").read_bytes()
    place = os.fsencode(Path.cwd())  # a .venv stops working when its folder is moved
    digest = hashlib.sha256(requirements + place + package.encode()).hexdigest()
    stamp = VENV / ("installed-" + digest[:12])
    works = is_supported([PYTHON], "pip")
    if works and stamp.exists():
        return
    if not works:  # there is none, or an earlier try left a wrong or broken one
        call(*find_python(), "-m", "venv", "--clear", str(VENV))
    print("Installing rlexp and what it needs into .venv.", flush=True)
    call(PYTHON, "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "--editable", package)
    stamp.touch()


def main(task="", *arguments):
    if task not in TASKS:
        print(__doc__)
        sys.exit(0 if task in ("-h", "--help") else 2)
    os.chdir(Path(__file__).resolve().parent)
    set_up("." if task == "run" else ".[dev]")
    if task == "run" and not arguments:
        arguments = ("algo=double_dqn", "env=pendulum")
    *first, last = TASKS[task]
    for program, *rest in [*first, [*last, *arguments]]:
        call(PROGRAM.format(program), *rest)


if __name__ == "__main__":
    main(*sys.argv[1:])
