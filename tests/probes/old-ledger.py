#!/usr/bin/env python3
"""old-ledger.py JOBS_DIR COUNT: fills a project's ledger as COUNT ended jobs over 89 days would."""
import json
import os
import secrets
import sys
import time

DAYS, LOOSE_DAYS = 89, 7

jobs, count = sys.argv[1], int(sys.argv[2])
for age in range(1, DAYS + 1):
    when = int(time.time()) - age * 86400
    day = os.path.join(jobs, time.strftime("%Y%m%d", time.gmtime(when)))
    record = {"version": 1, "time": when, "client": "sbatch", "work_dir": os.getcwd(),
              "submit_line": "sbatch --wrap true", "cluster": "testcluster"}
    names = [f"{secrets.token_hex(6)}-{secrets.token_hex(8)}" for _ in range(age - 1, count, DAYS)]
    if age > LOOSE_DAYS:
        with open(day + ".json", "w") as archive:
            json.dump(dict.fromkeys(names, record), archive)
        continue
    for name in names:
        os.makedirs(os.path.join(day, name))
        with open(os.path.join(day, name, "record.json"), "w") as loose:
            json.dump(record, loose)
