"""A scheduler in this process, and two workers in jobs that must exchange data."""
import os
import socket

from dask_jobqueue import SLURMCluster
from distributed import Client


def describe():
    return socket.gethostname(), os.path.exists(os.path.expanduser("~/.ssh/id_ed25519"))


if __name__ == "__main__":
    with SLURMCluster(cores=1, memory="500MB", nanny=False, death_timeout=600,
                      job_extra_directives=["--exclusive"],
                      scheduler_options={"dashboard": False}) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        places = client.run(describe)
        print("workers", sorted(places.values()))
        first, second = places
        numbers = client.submit(list, range(100001), workers=[first])
        print("sum", client.submit(sum, numbers, workers=[second]).result())
