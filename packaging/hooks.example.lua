-- Submit hooks that treat jailed and plain jobs alike. See site-hooks.md in sjail's manual.
-- This one file works as job_submit.lua and as cli_filter.lua, beside slurm.conf.

local function decode(value)
	return value and (value:gsub("%%(%x%x)", function(hex)
		return string.char(tonumber(hex, 16))
	end))
end

-- What sjail says of a job: name is PROJECT, WORK_DIR, COMMAND, STDOUT or STDERR.
-- It is nil for a plain job. The text is the user's: never give it to a shell.
local function sjail_told_controller(job_desc, name)
	local value = job_desc.environment and job_desc.environment["SLURM_SJAIL_" .. name]
	local prefix = "SJAIL_" .. name .. "="

	-- srun and salloc send no environment. sjail's plugin has them send these.
	for _, entry in pairs(job_desc.spank_job_env or {}) do
		if entry:sub(1, #prefix) == prefix then
			value = entry:sub(#prefix + 1)
		end
	end
	return decode(value)
end

local function sjail_told_client(name)
	return decode(os.getenv("SLURM_SJAIL_" .. name))
end

local function is_jailed(work_dir)
	return (work_dir or ""):find("/projects/[^/]+/jobs/%d+/%x+%-%x+$") ~= nil
end

-- The site's own rules. Those on a script's text need no change for sjail.

local function refusal(script, dir, log)
	if script:find("%f[%w]xmrig%f[%W]") then
		return "xmrig may not run here"
	elseif (dir .. "/"):find("/archive/", 1, true) then
		return "jobs may not run in the archive: " .. dir
	elseif log:find("/archive/", 1, true) then
		return "logs may not go to the archive: " .. log
	end
end

function slurm_job_submit(job_desc, part_list, submit_uid)
	local script, dir, log = job_desc.script or "", job_desc.work_dir, job_desc.std_out

	if is_jailed(dir) then
		dir = sjail_told_controller(job_desc, "WORK_DIR")
		log = sjail_told_controller(job_desc, "STDOUT")
		-- Users can neither set nor change this field, and accounting keeps it.
		job_desc.admin_comment = "sjail"
	end
	local why = refusal(script, dir or "", log or "")
	if why then
		slurm.log_user("job_submit: %s", why)
		return slurm.ERROR
	end
	if script:find("\n%s*matlab%s") and not job_desc.licenses then
		job_desc.licenses = "matlab:1"
	end
	return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
	return slurm.SUCCESS
end

function slurm_cli_pre_submit(options, offset)
	local path = options["type"] == "sbatch" and options["argv"][1]
	local file = path and io.open(path)
	local script = file and file:read("*a") or ""
	local dir, log = options["chdir"], options["output"]

	if file then
		file:close()
	end
	if sjail_told_client("WORK_DIR") then
		local suffix = offset > 0 and "_" .. math.floor(offset) or ""

		dir = sjail_told_client("WORK_DIR" .. suffix)
		log = sjail_told_client("STDOUT" .. suffix)
	end
	local why = refusal(script, dir or "", log or "")
	if why then
		slurm.log_error("cli_filter: %s", why)
		return slurm.ERROR
	end
	return slurm.SUCCESS
end

function slurm_cli_setup_defaults(options, early)
	return slurm.SUCCESS
end

function slurm_cli_post_submit(offset, job_id, step_id)
	return slurm.SUCCESS
end
