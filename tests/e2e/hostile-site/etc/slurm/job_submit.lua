-- The shipped example, behind a rule that several national centres have.
dofile("/opt/sjail/share/sjail/examples/hooks.example.lua")
local example = slurm_job_submit

function slurm_job_submit(job, partitions, uid)
	if (job.work_dir or ""):find("^/home/") then
		slurm.log_user("jobs may not be submitted from /home")
		return slurm.ERROR
	end
	return example(job, partitions, uid)
end
