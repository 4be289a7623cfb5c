#!/bin/bash
# slurm-bytes.sh COMMAND...: prints the bytes that crossed this host's loopback while it ran. On the
# test cluster's login host, with an idle queue, they are those of its talk with Slurm.
set -euo pipefail

so_far() { awk '$1 == "lo:" { print $2 }' /proc/net/dev; }

before=$(so_far)
"$@" >/dev/null
echo $(($(so_far) - before))
