"""Runs each case outside the jail and inside it, in both entry modes, and compares the results.

usage, as a user of a cluster that was started as the bats file that names FILE starts it:

    compare.py [OPTION]... FILE...      in this order, so name slow files first

A case, in FILE.cases, is:

    == title
    ~ regex     must match the result outside, which shows that the case does what it says
    ! regex     an intended difference: must match the results inside, and not the one outside
    + regex     the same in launcher mode only; with the plugin the result must be as outside
    bash commands, which can use the functions of prelude.bash

A result is the stdout, stderr and status of the commands, and the files that they leave in their
directory, but for those whose names start with "_". Job fields are compared by printing them.
Job ids, session ids, times and the directory are normalised, and the lines in SCHEDULING, which
plain Slurm prints or not as its scheduler happens to run, are dropped.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import difflib
import json
import os
import pathlib
import re
import signal
import stat
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).parent
OUTSIDE = "outside"
MODES = (OUTSIDE, "spank", "launcher")
WORKERS = 24

SCHEDULING = re.compile(
    r"^(srun|salloc): (Pending job allocation \d+|job \d+ queued and waiting for resources"
    r"|job \d+ has been allocated resources|Job allocation \d+ has been revoked\."
    r"|Waiting for resource configuration|Nodes \S+ are ready for job"
    r"|Job \d+ step creation (temporarily|still) disabled, retrying \(Requested nodes are busy\)"
    r"|Step created for (job |StepId=)[\d.+]+)(\\r)*\n", re.M)
YEAR = time.localtime().tm_year
JOB_ID = re.compile(r"765\d{4}")
NORMAL_FORMS = (
    (SCHEDULING, ""),
    (re.compile(rf"({YEAR}|{YEAR + 1})-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?"), "<time>"),
    (re.compile(r"(to start at )\S+"), r"\1<time>"),
    (re.compile(r"((Run|Accrue)Time=)\S+"), r"\1<time>"),
    (re.compile(r"(Scheduler=)\S+"), r"\1<which>"),
    (re.compile(r"(AllocNode:Sid=\w+:)\d+"), r"\1<sid>"),
)


@dataclasses.dataclass
class Case:
    name: str
    commands: str = ""
    expected: list = dataclasses.field(default_factory=list)
    intended: list = dataclasses.field(default_factory=list)
    differing: tuple = ()  # the modes that the intended differences are in


def read_cases(names):
    cases = []
    for path in (HERE / f"{name}.cases" for name in names):
        _, *blocks = re.split(r"^== ", path.read_text(), flags=re.M)
        for block in blocks:
            title, *lines = block.splitlines()
            case = Case(f"{path.stem}: {title}")
            for line in lines:
                if line.startswith("~ "):
                    case.expected.append(line[2:])
                elif line.startswith(("! ", "+ ")):
                    case.intended.append(line[2:])
                    case.differing = MODES[1:] if line[0] == "!" else MODES[2:]
                else:
                    case.commands += line + "\n"
            cases.append(case)
    return cases


def as_text(data):
    return data.decode(errors="backslashreplace")


def describe_files(directory):
    for path in sorted(directory.rglob("*")):
        name = path.relative_to(directory)
        if any(part.startswith("_") for part in name.parts):
            continue
        mode = path.lstat().st_mode
        yield f"-- {stat.filemode(mode)} {name}\n"
        if stat.S_ISREG(mode):
            yield as_text(path.read_bytes())


def normalise(text, directory):
    text = text.replace(str(directory), "<dir>")
    for pattern, replacement in NORMAL_FORMS:
        text = pattern.sub(replacement, text)
    # Numbered, so that one job cannot pass for another.
    ids = {}
    return JOB_ID.sub(lambda id_: ids.setdefault(id_[0], f"<job{len(ids) + 1}>"), text)


def run(case, mode, root, number, timeout):
    # Of one length in every mode, since columns are padded.
    directory = root / f"{number:03}{mode[0]}"
    directory.mkdir()
    command = ["bash", "-c", (HERE / "prelude.bash").read_text() + case.commands]
    if mode != OUTSIDE:
        command = ["sjail", "--quiet", "--config", root / f"{mode}.json", "--", *command]
    with subprocess.Popen(command, cwd=directory, env=dict(os.environ, PWD=directory),
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            out, err = process.communicate(timeout=timeout)
            status = process.returncode
        except subprocess.TimeoutExpired as expired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            out, err, status = expired.stdout or b"", expired.stderr or b"", "timeout"
    text = f"-- stdout\n{as_text(out)}-- stderr\n{as_text(err)}-- status {status}\n"
    return normalise(text + "".join(describe_files(directory)), directory)


def difference(results, first, second):
    lines = (results[mode].splitlines() for mode in (first, second))
    return "\n".join(map(ascii_line, difflib.unified_diff(*lines, first, second, lineterm="", n=2)))


def ascii_line(line):
    return line.encode("unicode_escape").decode()


def faults(case, results):
    outside = results[OUTSIDE]
    if not case.expected:
        yield "the case expects nothing"
    for mode in MODES:
        if "-- status timeout\n" in results[mode]:
            yield f"{mode}: timed out"
    for pattern in case.expected:
        if not re.search(pattern, outside, re.M | re.S):
            yield f"outside: no match for {pattern} in\n{outside}"
    for pattern in case.intended:
        for mode in (OUTSIDE, *case.differing):
            if bool(re.search(pattern, results[mode], re.M | re.S)) == (mode == OUTSIDE):
                yield f"{mode}: not the intended difference, {pattern}, in\n{results[mode]}"
    unlike = [mode for mode in MODES if mode not in case.differing and results[mode] != outside]
    for mode in unlike:
        if mode != unlike[0] and results[mode] == results[unlike[0]]:
            yield f"{mode}: the same"
        else:
            yield difference(results, OUTSIDE, mode) or f"{mode}: line ends differ"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--show", action="store_true", help="print each result outside")
    parser.add_argument("--only", default="", help="only the cases whose titles match")
    parser.add_argument("--timeout", type=int, default=400, help="seconds for each run of a case")
    parser.add_argument("--config", type=json.loads, default={}, help="more of sjail's, as JSON")
    parser.add_argument("files", nargs="+")
    args = parser.parse_args()
    cases = [case for case in read_cases(args.files) if re.search(args.only, case.name)]
    root = pathlib.Path(tempfile.mkdtemp(prefix="cases-", dir=pathlib.Path.home()))
    for mode in MODES[1:]:
        config = {**args.config, "slurm": {"entry": mode}}
        (root / f"{mode}.json").write_text(json.dumps(config))

    failed = not cases
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as pool:
        runs = [{mode: pool.submit(run, case, mode, root, number, args.timeout)
                 for mode in MODES} for number, case in enumerate(cases)]
        for case, futures in zip(cases, runs):
            results = {mode: future.result() for mode, future in futures.items()}
            found = list(faults(case, results))
            failed = failed or bool(found)
            print("not ok" if found else "ok", case.name)
            for text in found + [results[OUTSIDE]] * args.show:
                print("".join(f"    {line}\n" for line in text.splitlines()), end="", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
