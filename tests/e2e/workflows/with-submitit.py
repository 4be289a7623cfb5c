"""An array, a job that fails, and one that saves its state on Slurm's signal and is requeued."""
import os
import pathlib
import time

import submitit


def square(number):
    return number * number, os.path.exists(os.path.expanduser("~/.ssh/id_ed25519"))


def broken():
    raise ValueError("this job gives up")


class Training:
    def __init__(self):
        self.state = None

    def __call__(self):
        if self.state:
            return self.state, os.environ["SLURM_RESTART_COUNT"]
        self.state = "half done"
        pathlib.Path("training").touch()
        while True:
            time.sleep(0.1)

    def checkpoint(self):
        return submitit.helpers.DelayedSubmission(self)


def finish(job):
    """By itself, submitit asks sacct less and less often."""
    while not job.done(force_check=True):
        time.sleep(0.5)
    return job


executor = submitit.AutoExecutor(folder="logs/%j")
executor.update_parameters(timeout_min=30, slurm_partition="main")
print("cluster", executor.cluster)
training = executor.submit(Training())
squares = executor.map_array(square, [3, 4])
failing = executor.submit(broken)

print("squares", [finish(job).result() for job in squares])
print("failure", "ValueError: this job gives up" in str(finish(failing).exception()))
while failing.get_info(mode="force").get("State") != "FAILED":
    time.sleep(0.5)
while not os.path.exists("training"):
    time.sleep(0.1)
training._interrupt()
print("interrupted", training.job_id, flush=True)
print("training", finish(training).result())
