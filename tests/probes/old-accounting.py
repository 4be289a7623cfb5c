#!/usr/bin/env python3
"""old-accounting.py JOB COUNT: prints SQL that gives the test cluster COUNT copies of the ended
JOB and its steps. Every tenth is an unjailed job."""
import sys

job, count = int(sys.argv[1]), int(sys.argv[2])
FIRST = 1000000
print(f"""
use slurm_acct_db;
set @old = (select max(job_db_inx) from testcluster_job_table where id_job = {job});
create temporary table jobs engine = MyISAM as select j.*, seq as n
    from testcluster_job_table j, seq_1_to_{count} where job_db_inx = @old;
update jobs set job_db_inx = {FIRST} + n, id_job = {FIRST} + n,
    work_dir = if(n % 10, work_dir, '/home/alice');
alter table jobs drop n;
insert into testcluster_job_table select * from jobs;
create temporary table steps engine = MyISAM as select s.*, seq as n
    from testcluster_step_table s, seq_1_to_{count} where job_db_inx = @old;
update steps set job_db_inx = {FIRST} + n;
alter table steps drop n;
insert into testcluster_step_table select * from steps;
""")
